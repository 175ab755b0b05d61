name: gated-search
kind: sweep
spec: train.yaml
matrix: {envs.LR: [0.01, 0.1, 0.5]}
max_parallel: 2
max_cost: 2
best: {metric: loss, goal: min}
