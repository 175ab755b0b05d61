"""Classifies handwritten digits with DistributedDataParallel: NCCL on GPUs, gloo without."""

import json
import os
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import distributed, nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

CHECKPOINT = Path("checkpoints/latest.pt")


def digits():
    x, y = load_digits(return_X_y=True)
    parts = train_test_split((x / 16).astype("float32"), y, random_state=0, stratify=y)
    x_train, x_test, y_train, y_test = map(torch.from_numpy, parts)
    return TensorDataset(x_train, y_train), x_test, y_test


def save(path, value):
    """In one step, so that a snapshot never holds half a file."""
    path.parent.mkdir(exist_ok=True)
    torch.save(value, path.with_suffix(".draft"))
    path.with_suffix(".draft").replace(path)


def restore(model, optimizer):
    """Rank 0 alone keeps the checkpoint and shares it, so the ranks never disagree on the epoch."""
    shared = [None]
    if distributed.get_rank() == 0 and CHECKPOINT.exists():
        shared = [torch.load(CHECKPOINT, map_location="cpu")]
    distributed.broadcast_object_list(shared)
    if shared[0] is None:
        return 0
    model.load_state_dict(shared[0]["model"])
    optimizer.load_state_dict(shared[0]["optimizer"])
    print(f"going on after epoch {shared[0]['epoch']}")
    return shared[0]["epoch"]


def train(model, data, device):
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    done = restore(model, optimizer)
    parallel = nn.parallel.DistributedDataParallel(model)
    sampler = DistributedSampler(data, seed=0)
    for epoch in range(done + 1, int(os.environ["EPOCHS"]) + 1):
        sampler.set_epoch(epoch)
        for x, y in DataLoader(data, batch_size=32, sampler=sampler):
            loss = nn.functional.cross_entropy(parallel(x.to(device)), y.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.4f}")
        if distributed.get_rank() == 0:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            save(CHECKPOINT, {"epoch": epoch, **state})


def main():
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    else:
        torch.set_num_threads(1)  # more only slow a model this small
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10)).to(device)
    data, x_test, y_test = digits()

    train(model, data, device)

    if distributed.get_rank() == 0:
        accuracy = (model.cpu()(x_test).argmax(1) == y_test).float().mean().item()
        print(f"held-out accuracy: {accuracy:.3f}")
        save(Path("results/model.pt"), model.state_dict())
        metrics = {"accuracy": accuracy, "world_size": distributed.get_world_size()}
        Path("results/metrics.json").write_text(json.dumps(metrics))
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
