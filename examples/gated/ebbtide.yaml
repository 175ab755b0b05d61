# Sweeps, tests the best model on unseen images, and serves it only if it is good.
name: gated
kind: pipeline
steps:
  - {name: search, spec: sweep.yaml}
  - {name: evaluate, spec: evaluate.yaml, inputs: {model: search/export}}
  - {name: ship, spec: serve.yaml, model: search/export, when: evaluate.accuracy >= 0.9}
max_duration: 3h
