# One trial. It also runs by itself: `ebbtide run train.yaml`.
name: svm-trial
resources:
  cloud: gcp
  project: my-project        # for a real run, put your own here
  regions: [us-central1, us-east4]
  accelerators: L4:1
  use_spot: true
setup: python -c 'import sklearn' 2>/dev/null || pip install --quiet scikit-learn
run: python train.py
envs: {C: 1, GAMMA: 1e-3}
metrics: results/metrics.json
max_duration: 30m
