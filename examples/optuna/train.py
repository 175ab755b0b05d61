"""Scores an SVM on the UCI handwritten digits, by E. Alpaydin and C. Kaynak."""

import json
import os
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

model = SVC(C=float(os.environ["C"]), gamma=float(os.environ["GAMMA"]))
accuracy = cross_val_score(model, *load_digits(return_X_y=True), cv=3).mean()
print(f"accuracy {accuracy:.4f}")
Path("results").mkdir()
Path("results/metrics.json").write_text(json.dumps({"accuracy": accuracy}))
