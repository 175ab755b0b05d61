"""The DDP example, for tests that take a node away from it."""

import shutil

from ebbtide.tests.support.lab import ROOT

# The example is done in seconds. This holds the first attempt after a few epochs, in mid-training.
STALL = """
        if epoch == 5 and os.environ["EBBTIDE_ATTEMPT"] == "1":
            __import__("time").sleep(900)
        sampler.set_epoch(epoch)
"""


def stalling_example(folder):
    shutil.copytree(ROOT / "examples/ddp", folder, dirs_exist_ok=True)
    script = folder / "train.py"
    script.write_text(script.read_text().replace("\n        sampler.set_epoch(epoch)\n", STALL))
