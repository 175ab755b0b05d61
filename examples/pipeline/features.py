"""Splits the UCI handwritten digits that scikit-learn ships, and standardises their pixels.

`results/train.csv` and `results/test.csv` hold a label and 64 features a line.
`results/scaling.json` lets the model do the same to the raw pixels of a request.
"""

import csv
import json
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from sklearn.datasets import load_digits

PIXELS = [f"pixel_{index}" for index in range(64)]


def load_images(spark):
    digits = load_digits()
    pairs = zip(digits.target.tolist(), digits.data.tolist(), strict=True)
    rows = [(index, label, *pixels) for index, (label, pixels) in enumerate(pairs)]
    return spark.createDataFrame(rows, ["id", "label", *PIXELS])


def main():
    images = load_images(SparkSession.builder.getOrCreate())
    # Every ninth image is never trained on. The canary's samples are among those.
    held_out = F.col("id") % 9 == 0
    means, deviations = (
        images.where(~held_out)
        .agg(
            F.array(*map(F.avg, PIXELS)),
            # A corner that is nearly always blank would otherwise be blown up.
            F.array(*(F.greatest(F.stddev_pop(name), F.lit(1.0)) for name in PIXELS)),
        )
        .first()
    )
    features = [
        (F.col(name) - mean) / deviation
        for name, mean, deviation in zip(PIXELS, means, deviations, strict=True)
    ]

    # The workdir is on the driver's own disk, so Python writes the outputs, not Spark.
    results = Path("results")
    results.mkdir(exist_ok=True)
    (results / "scaling.json").write_text(json.dumps({"mean": means, "std": deviations}))
    for name, part in {"train": ~held_out, "test": held_out}.items():
        rows = images.where(part).select("label", *features).collect()
        with (results / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        print(f"Wrote {len(rows)} images to {name}.csv")


if __name__ == "__main__":
    main()
