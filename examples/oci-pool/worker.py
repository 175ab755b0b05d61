"""One member's share of a random search for a classifier of handwritten digits."""

import json
import os
import random
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC


def main():
    x, y = load_digits(return_X_y=True)
    # No two members have the same number, so none repeats another's trials.
    draws = random.Random(int(os.environ["NODE_RANK"]))
    Path("results").mkdir(exist_ok=True)
    best = 0.0
    for trial in range(1, int(os.environ["TRIALS"]) + 1):
        settings = {"C": 10 ** draws.uniform(-1, 2), "gamma": 10 ** draws.uniform(-5, -2.5)}
        accuracy = cross_val_score(SVC(**settings), x, y, cv=3).mean()
        # Scale-in may take this member at any moment, so each result is written at once.
        with open("results/trials.jsonl", "a") as trials:
            trials.write(json.dumps({**settings, "accuracy": accuracy}) + "\n")
        best = max(best, accuracy)
        print(f"trial {trial}: accuracy {accuracy:.3f}, best {best:.3f}")


if __name__ == "__main__":
    main()
