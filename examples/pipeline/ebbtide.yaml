# Retrain weekly: features on Databricks, training on a GPU, then serving on GKE.
name: retrain
kind: pipeline
schedule: {cron: "0 3 * * 1", timezone: UTC}    # once `ebbtide start` or `deploy` has it
steps:
  - spec: features.yaml
  - spec: train.yaml
    inputs: {data: features/results}
  - spec: serve.yaml
    model: train/export
max_duration: 3h
labels: {team: vision}
