# Trains with PyTorch DDP across two spot nodes, and survives the loss of either.
name: ddp
resources:
  - cloud: gcp
    project: my-project
    regions: [us-central1]
    accelerators: L4:1
    use_spot: true
  - cloud: oci
    compartment: ocid1.compartment.oc1..example
    accelerators: A10:1
num_nodes: 2
setup: pip install torch scikit-learn
# This module is torchrun. So called, it is found wherever torch was installed.
run: >
  python -m torch.distributed.run
  --nnodes "$NUM_NODES" --node-rank "$NODE_RANK" --nproc-per-node "$GPUS_PER_NODE"
  --master-addr "$MASTER_ADDR" --master-port "$MASTER_PORT"
  train.py
envs: {EPOCHS: 30}
outputs: [results]
checkpoints: checkpoints
checkpoint_every: 10s
max_duration: 1h
