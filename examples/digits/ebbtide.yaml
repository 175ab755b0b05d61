# A small neural network learns handwritten digits on a GCP spot GPU machine.
name: digits
resources:
  cloud: gcp
  project: my-project        # for a real run: --set resources.project=YOURS
  regions: [us-central1, us-east4]
  accelerators: L4:1
  use_spot: true
setup: python -c 'import sklearn' 2>/dev/null || pip install --quiet scikit-learn
run: python train.py
envs: {EPOCHS: 30}
outputs: [results]
checkpoints: checkpoints
checkpoint_every: 30s
max_duration: 1h
max_cost: 1
