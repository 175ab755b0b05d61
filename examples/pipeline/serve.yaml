# Serves the model that the pipeline hands over, if it passes as a canary.
name: retrain-service
kind: serve
resources:
  cloud: gke
  project: my-project
  location: us-central1-a
  instance_type: e2-standard-2
  autoscale: {min: 1, max: 3}
model: {name: digits, path: export}    # the pipeline puts its own in place of this path
container: {cpus: 0.25, memory: 1}
replicas: {min: 1, max: 4, target_cpu: 60}
canary:
  # Held-out images from scikit-learn's copy of the UCI handwritten digits, with their labels.
  samples: samples.jsonl
  min_agreement: 0.9
  max_p95: 500ms
  bake: 30s
keep_for: 2h    # for a real service, forever
