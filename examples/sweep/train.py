"""Trains a classifier on the UCI handwritten digits, by E. Alpaydin and C. Kaynak."""

import json
import os
import pickle
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

images, digits = load_digits(return_X_y=True)
train_x, eval_x, train_y, eval_y = train_test_split(images / 16, digits, random_state=0)
rate, batch = float(os.environ["LR"]), int(os.environ["BATCH"])
model = MLPClassifier((64,), batch_size=batch, learning_rate_init=rate, random_state=0)
for _ in range(15):
    model.partial_fit(train_x, train_y, classes=range(10))

metrics = {
    "eval_loss": log_loss(eval_y, model.predict_proba(eval_x)),
    "accuracy": model.score(eval_x, eval_y),
}
print(metrics)
Path("results").mkdir()
Path("results/model.pkl").write_bytes(pickle.dumps(model))
Path("results/metrics.json").write_text(json.dumps(metrics))
