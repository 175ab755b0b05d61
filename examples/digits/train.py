"""Trains a classifier on the UCI handwritten digits that scikit-learn ships.

The data is by E. Alpaydin and C. Kaynak. Each epoch ends with a checkpoint, from which the script
goes on after a preemption.
"""

import json
import os
import pickle
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

EPOCHS = int(os.environ.get("EPOCHS", "30"))
CHECKPOINT = Path("checkpoints/state.pkl")
RESULTS = Path("results")


def save(path, value):
    """Under another name first, so that a kill never leaves half a file."""
    path.parent.mkdir(exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.write_bytes(pickle.dumps(value))
    draft.replace(path)


def main():
    images, digits = load_digits(return_X_y=True)
    train_x, test_x, train_y, test_y = train_test_split(
        images / 16, digits, test_size=0.25, stratify=digits, random_state=0
    )
    if CHECKPOINT.exists():
        done, model = pickle.loads(CHECKPOINT.read_bytes())
        print(f"going on after epoch {done}")
    else:
        done, model = (
            0,
            MLPClassifier((64,), batch_size=32, learning_rate_init=0.003, random_state=0),
        )
    for epoch in range(done + 1, EPOCHS + 1):
        model.partial_fit(train_x, train_y, classes=range(10))
        save(CHECKPOINT, (epoch, model))
        if epoch % 5 == 0:
            print(f"epoch {epoch:3}  loss {model.loss_:.4f}", flush=True)
    accuracy = model.score(test_x, test_y)
    save(RESULTS / "model.pkl", model)
    (RESULTS / "metrics.json").write_text(json.dumps({"accuracy": accuracy, "epochs": EPOCHS}))
    print(f"held-out accuracy: {accuracy:.3f} on {len(test_y)} images")


if __name__ == "__main__":
    main()
