name: gated-service
kind: serve
resources:
  cloud: gke
  project: my-project
  location: us-central1-a
  instance_type: e2-standard-2
model: {name: digits, path: export}    # the pipeline puts its own in place of this path
container: {cpus: 0.25, memory: 1}
canary: {samples: samples.jsonl, min_agreement: 0.8, max_p95: 2s, bake: 30s}
keep_for: 2h    # for a real service, forever
