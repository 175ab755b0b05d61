# Six trials of a digit classifier on GCP spot GPUs, under one budget.
name: lr-search
kind: sweep
spec: train.yaml
matrix:
  envs.LR: [1e-4, 1e-3, 1e-2]
  envs.BATCH: [16, 64]
max_parallel: 3
max_cost: 2
best: {metric: eval_loss, goal: min}
