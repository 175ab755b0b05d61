"""Turns the UCI handwritten digits that scikit-learn ships into 33 standardised features.

The raw images and the features stay in the volume as Parquet. `results/features.csv` holds the
columns id, split (train or test), label, and then the features.
"""

import argparse
import csv
import json
import os
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from shapes import SIDE, asymmetry


def load_images(spark, path):
    if os.path.isdir(path):
        print(f"Reading the images that an earlier run left in {path}")
    else:
        from sklearn.datasets import load_digits

        digits = load_digits()
        rows = zip(
            range(len(digits.data)), digits.target.tolist(), digits.data.tolist(), strict=True
        )
        images = spark.createDataFrame(list(rows), "id int, label int, pixels array<double>")
        images.write.parquet(path)
        print(f"Stored the images in {path}")
    return spark.read.parquet(path)


def measure(images):
    """The ink in each row, each column and each block of 2 by 2 pixels, and the asymmetry."""

    def ink(rows, columns):
        return sum(F.col("pixels")[row * SIDE + column] for row in rows for column in columns)

    lines = range(SIDE)
    features = {f"row_{row}": ink([row], lines) for row in lines}
    features |= {f"column_{column}": ink(lines, [column]) for column in lines}
    for top in lines[::2]:
        for left in lines[::2]:
            features[f"block_{top // 2}_{left // 2}"] = ink([top, top + 1], [left, left + 1])
    # The executors import shapes.py to run this one.
    features["asymmetry"] = F.udf(asymmetry, "double", useArrow=False)("pixels")
    columns = [value.alias(name) for name, value in features.items()]
    return images.select("id", "split", "label", *columns), list(features)


def standardise(table, names):
    """By the training rows alone, so that nothing leaks from the test rows."""
    train = table.where(F.col("split") == "train")
    moments = train.agg(*(F.array(F.avg(name), F.stddev_pop(name)) for name in names)).first()
    scaling = {
        name: {"mean": mean, "std": std or 1.0}
        for name, (mean, std) in zip(names, moments, strict=True)
    }
    scaled = [((F.col(n) - s["mean"]) / s["std"]).alias(n) for n, s in scaling.items()]
    return table.select("id", "split", "label", *scaled), scaling


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--test-every", type=int, default=5, help="hold out every Nth image")
    test_every = parser.parse_args().test_every
    volume = os.environ["EBBTIDE_VOLUME"]
    spark = SparkSession.builder.getOrCreate()

    split = F.when(F.col("id") % test_every == 0, "test").otherwise("train")
    images = load_images(spark, f"{volume}/digits/images").withColumn("split", split)
    table, scaling = standardise(*measure(images))
    table.write.mode("overwrite").parquet(f"{volume}/digits/features")

    # The workdir is on the driver's own disk, so Python writes the outputs, not Spark.
    rows = spark.read.parquet(f"{volume}/digits/features").orderBy("id").collect()
    results = Path("results")
    results.mkdir(exist_ok=True)
    with (results / "features.csv").open("w", newline="") as file:
        csv.writer(file).writerows([table.columns, *rows])
    (results / "scaling.json").write_text(json.dumps(scaling, indent=2))
    print(f"Wrote {len(scaling)} features of {len(rows)} images")


if __name__ == "__main__":
    main()
