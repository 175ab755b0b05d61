# Reinforcement learning on a kept VM, whose replay buffer outlives each run and each resize.
#
# Run it, then give it more CPUs. The machine restarts with its disk, and learning goes on:
#   ebbtide run ebbtide.yaml --set resources.cpus=32
# `ebbtide down rl` deletes the machine before keep_for has run out.
name: rl
resources:
  cloud: gcp
  project: my-project
  regions: [us-central1]
  cpus: 8
  disk_size: 100
setup: pip install numpy
run: python learn.py
envs: {ROUNDS: 5}
outputs: [results]
max_duration: 1h
teardown: never
keep_for: 2h
