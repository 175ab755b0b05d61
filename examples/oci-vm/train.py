"""Predicts the progress of diabetes from ten measurements, and goes on from a checkpoint."""

import json
import os
import pickle
from pathlib import Path

from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler

CHECKPOINT = Path("checkpoints/latest.pickle")


def save(path, value):
    """In one step, so that a snapshot never holds half a file."""
    path.parent.mkdir(exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.write_bytes(pickle.dumps(value))
    draft.replace(path)


def main():
    x, y = load_diabetes(return_X_y=True)
    x_train, x_test, y_train, y_test = train_test_split(x, y / 100, random_state=1)
    scaler = StandardScaler().fit(x_train)
    x_train, x_test = scaler.transform(x_train), scaler.transform(x_test)

    done, model = 0, MLPRegressor(hidden_layer_sizes=(32,), alpha=1, batch_size=16, random_state=0)
    if CHECKPOINT.exists():
        done, model = pickle.loads(CHECKPOINT.read_bytes())
        print(f"going on after epoch {done}")
    for epoch in range(done + 1, int(os.environ["EPOCHS"]) + 1):
        model.partial_fit(x_train, y_train)
        save(CHECKPOINT, (epoch, model))
        if epoch % 10 == 0:
            print(f"epoch {epoch}: loss {model.loss_:.3f}")

    r2 = model.score(x_test, y_test)
    print(f"held-out R2: {r2:.3f}")
    save(Path("results/model.pickle"), (scaler, model))
    Path("results/metrics.json").write_text(json.dumps({"r2": r2}))


if __name__ == "__main__":
    main()
