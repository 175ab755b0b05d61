"""Trains a small network on 8x8 images of digits, and exports it as TF-Serving wants it."""

import os

import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits


class Classifier(tf.Module):
    def __init__(self):
        self.hidden = tf.Variable(tf.random.normal([64, 64], stddev=0.1, seed=1))
        self.output = tf.Variable(tf.random.normal([64, 10], stddev=0.1, seed=2))

    def logits(self, pixels):
        return tf.nn.relu(pixels / 16 @ self.hidden) @ self.output

    @tf.function(input_signature=[tf.TensorSpec([None, 64], tf.float32, name="pixels")])
    def classify(self, pixels):
        chances = tf.nn.softmax(self.logits(pixels))
        return {"digit": tf.argmax(chances, axis=1), "confidence": tf.reduce_max(chances, axis=1)}


def train(pixels, digits, epochs):
    model = Classifier()

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(digits, model.logits(pixels))
            loss = tf.reduce_mean(losses)
        gradients = tape.gradient(loss, model.variables)
        for weights, gradient in zip(model.variables, gradients, strict=True):
            weights.assign_sub(0.5 * gradient)

    for _ in range(epochs):
        step()
    return model


def main():
    data = load_digits()
    pixels, digits = data.data.astype("float32"), data.target
    # Every ninth image is never trained on. The canary's samples are among those.
    held_out = np.arange(len(digits)) % 9 == 0
    model = train(pixels[~held_out], digits[~held_out], int(os.environ.get("EPOCHS", "300")))
    answers = model.classify(pixels[held_out])["digit"]
    print(f"Accuracy on held-out images: {np.mean(answers == digits[held_out]):.3f}")
    folder = f"export/{os.environ.get('VERSION', '1')}"
    tf.saved_model.save(model, folder, signatures=model.classify)
    print(f"Exported {folder}")


if __name__ == "__main__":
    main()
