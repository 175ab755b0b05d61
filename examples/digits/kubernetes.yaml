# The same model trains in a pod, on the cluster of your current kubectl context.
name: digits-pod
resources:
  cloud: kubernetes
  namespace: default
  cpus: 1
  memory: 1
  # accelerators: L4:1
container: python:3.12
setup: python -c 'import sklearn' 2>/dev/null || pip install --quiet scikit-learn
run: python train.py
envs: {EPOCHS: 30}
outputs: [results]
metrics: results/metrics.json
checkpoints: checkpoints
checkpoint_every: 30s
max_duration: 1h
