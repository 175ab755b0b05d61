# Serves a digit classifier on GKE with TF-Serving, autoscaling and a canary.
#
# First make the model: `python train.py`, or `ebbtide run train.yaml` and then
# `--set model.path=OUTPUTS/export` with the folder that the run prints.
name: classifier
kind: serve
resources:
  cloud: gke
  project: my-project
  location: us-central1-a
  instance_type: e2-standard-2
  use_spot: true
  autoscale: {min: 1, max: 3}
model: {name: digits, path: export}
container: {cpus: 0.25, memory: 1}
replicas: {min: 1, max: 4, target_cpu: 60}
canary:
  # Held-out images from scikit-learn's copy of the UCI handwritten digits, with their labels.
  samples: samples.jsonl
  min_agreement: 0.9
  max_p95: 500ms
  bake: 1m
expose: cluster
keep_for: 2h
