"""Trains a small network on the features in data/, and exports it as TF-Serving wants it."""

import json
import os
from pathlib import Path

import numpy as np
import tensorflow as tf


class Classifier(tf.Module):
    def __init__(self, scaling):
        self.mean, self.std = tf.constant(scaling["mean"]), tf.constant(scaling["std"])
        self.hidden = tf.Variable(tf.random.normal([64, 64], stddev=0.1, seed=1))
        self.output = tf.Variable(tf.random.normal([64, 10], stddev=0.1, seed=2))

    def logits(self, features):
        return tf.nn.relu(features @ self.hidden) @ self.output

    @tf.function(input_signature=[tf.TensorSpec([None, 64], tf.float32, name="pixels")])
    def classify(self, pixels):
        chances = tf.nn.softmax(self.logits((pixels - self.mean) / self.std))
        return {"digit": tf.argmax(chances, axis=1), "confidence": tf.reduce_max(chances, axis=1)}


def read(name):
    table = np.loadtxt(f"data/{name}.csv", delimiter=",", dtype="float32")
    return table[:, 1:], table[:, 0].astype("int64")


def fit(model, features, digits, epochs):
    @tf.function
    def step():
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(digits, model.logits(features))
            loss = tf.reduce_mean(losses)
        gradients = tape.gradient(loss, model.variables)
        for weights, gradient in zip(model.variables, gradients, strict=True):
            weights.assign_sub(0.5 * gradient)

    for _ in range(epochs):
        step()


def main():
    print(f"GPUs that TensorFlow sees: {len(tf.config.list_physical_devices('GPU'))}")
    model = Classifier(json.loads(Path("data/scaling.json").read_text()))
    fit(model, *read("train"), int(os.environ["EPOCHS"]))
    features, digits = read("test")
    accuracy = np.mean(np.argmax(model.logits(features), axis=1) == digits)
    print(f"Accuracy on held-out images: {accuracy:.3f}")
    tf.saved_model.save(model, "export/1", signatures=model.classify)


if __name__ == "__main__":
    main()
