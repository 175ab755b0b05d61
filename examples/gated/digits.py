"""Trains or tests a classifier of the UCI handwritten digits, by E. Alpaydin and C. Kaynak.

Of every nine images, one is for the test, one chooses the best trial, and seven are trained on.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits

PIXELS, DIGITS = load_digits(return_X_y=True)
PIXELS = PIXELS.astype("float32")
PART = np.arange(len(DIGITS)) % 9


class Classifier(tf.Module):
    def __init__(self):
        self.weights = tf.Variable(tf.random.normal([64, 10], stddev=0.1, seed=1))

    def loss(self, chosen):
        logits = PIXELS[chosen] / 16 @ self.weights
        return tf.reduce_mean(
            tf.nn.sparse_softmax_cross_entropy_with_logits(DIGITS[chosen], logits)
        )

    @tf.function(input_signature=[tf.TensorSpec([None, 64], tf.float32, name="pixels")])
    def classify(self, pixels):
        chances = tf.nn.softmax(pixels / 16 @ self.weights)
        return {"digit": tf.argmax(chances, axis=1), "confidence": tf.reduce_max(chances, axis=1)}


def train():
    model, rate = Classifier(), float(os.environ["LR"])
    for _ in range(int(os.environ["EPOCHS"])):
        with tf.GradientTape() as tape:
            loss = model.loss(PART > 1)
        model.weights.assign_sub(rate * tape.gradient(loss, model.weights))
    tf.saved_model.save(model, "export/1", signatures=model.classify)
    return {"loss": float(model.loss(PART == 1))}


def evaluate():
    model = tf.saved_model.load("model/1")
    answers = model.classify(PIXELS[PART == 0])["digit"]
    return {"accuracy": float(np.mean(answers == DIGITS[PART == 0]))}


if __name__ == "__main__":
    metrics = {"train": train, "evaluate": evaluate}[sys.argv[1]]()
    print(metrics)
    Path("metrics.json").write_text(json.dumps(metrics))
