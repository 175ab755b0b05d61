name: gated-evaluate
resources: {cloud: gcp, project: my-project, regions: [us-central1], cpus: 2, use_spot: true}
setup: |
  python -c 'import importlib.util as u; exit(not u.find_spec("tensorflow"))' ||
    pip install --quiet tensorflow-cpu==2.20.0
  python -c 'import sklearn' 2>/dev/null || pip install --quiet scikit-learn
run: python digits.py evaluate    # on what the pipeline puts in model/
metrics: metrics.json
max_duration: 30m
