"""Tiny real SavedModels that double a number, and say which edition answered."""

import subprocess
import sys

SAMPLES = "".join(f'{{"instance": {x}, "expect": {{"double": {2 * x}}}}}\n' for x in range(1, 6))
# A negative number keeps a core busy for that many steps.
COSTLY = -5_000_000
EDITIONS = (1, 2)
WRONG, BRITTLE, BROKEN = 7, 8, 9


def export(folder):
    """Writes `folder/EDITION`. BRITTLE fails on anything above the samples."""
    from ebbtide.tests.cluster import install

    done = subprocess.run([install.tensorflow(), "-P", __file__, folder], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    weights = next((folder / str(BROKEN)).glob("variables/variables.data-*"))
    weights.write_bytes(bytes(weights.stat().st_size))
    return folder


def _save(folder, edition):
    import tensorflow as tf

    model = tf.Module()
    model.factor = tf.Variable(3.0 if edition == WRONG else 2.0)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.float32)])
    def predict(x):
        if edition == BRITTLE:
            x = tf.gather(tf.range(10.0), tf.cast(x, tf.int32))
        toil = tf.reduce_sum(tf.sin(tf.range(tf.maximum(-tf.reduce_min(x), 0.0))))
        same = {"edition": edition, "toil": toil}
        return {"double": model.factor * x} | {k: tf.fill(tf.shape(x), v) for k, v in same.items()}

    tf.saved_model.save(model, f"{folder}/{edition}", signatures=predict)


if __name__ == "__main__":
    for number in (*EDITIONS, WRONG, BRITTLE, BROKEN):
        _save(sys.argv[1], number)
