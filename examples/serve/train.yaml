# Trains the digit classifier that ebbtide.yaml serves, and exports it as a SavedModel.
name: digits-export
resources:
  cloud: gcp
  project: my-project
  regions: [us-central1]
  cpus: 2
  use_spot: true
setup: |
  python -c 'import importlib.util as u; exit(not u.find_spec("tensorflow"))' ||
    pip install --quiet tensorflow-cpu==2.20.0
  pip install --quiet scikit-learn
run: python train.py
envs: {EPOCHS: 300, VERSION: 1}
outputs: [export]
max_duration: 30m
