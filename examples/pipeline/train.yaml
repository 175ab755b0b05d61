# Trains on what the pipeline puts in data/, and exports a SavedModel.
name: retrain-model
resources:
  cloud: gcp
  project: my-project
  regions: [us-central1, us-east4]
  accelerators: L4:1
  use_spot: true
setup: |
  python -c 'import importlib.util as u; exit(not u.find_spec("tensorflow"))' ||
    pip install --quiet 'tensorflow[and-cuda]==2.20.0'
run: python train.py
envs: {EPOCHS: 300}
outputs: [export]
max_duration: 1h
