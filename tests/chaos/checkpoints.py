"""The checkpoint that each trial's job saves, and the check that it has not been lost."""

import json
import textwrap
import zipfile

FOLDER = "state"
# A script for an image with no Python. The rename makes the save appear whole.
SAVE_IN_SHELL = f"echo weights > draft; mv draft {FOLDER}/model"


def fields(lab):
    """`storage` is not on the disk that a trial may fill."""
    return {"checkpoints": FOLDER, "storage": str(lab.folder / "storage")}


def job(lab, first_attempt_seconds=1.5):
    """Python that saves as Lightning does, and then lasts long enough to be interrupted.

    Where it sees this computer's files it leaves a mark, which no fault of ebbtide's can lose.
    """
    (marks := lab.folder / "saved").mkdir(exist_ok=True)
    return textwrap.dedent(f"""
        import os, pathlib, time, zipfile
        marks, run = pathlib.Path({str(marks)!r}), os.environ["EBBTIDE_RUN_ID"]
        first = os.environ["EBBTIDE_ATTEMPT"] == "1"
        if first:
            with zipfile.ZipFile("draft", "w") as saved:
                saved.writestr("model", "weights\\n")
            os.replace("draft", "{FOLDER}/last.ckpt")
        if marks.is_dir():
            (marks / run).write_text("saved" if os.path.exists("{FOLDER}/last.ckpt") else "lost")
        print("working on node", os.environ.get("NODE_RANK", 0), flush=True)
        time.sleep({first_attempt_seconds} if first else 1.5)
    """)


def marks(lab):
    return list(lab.folder.glob("saved/*"))


def check(lab, summary, shown):
    """Fetches the checkpoint of each job that got as far as saving one. Returns how many did."""
    assert "lost" not in [mark.read_text() for mark in marks(lab)], "a recovery had no checkpoint"
    runs = {mark.name for mark in marks(lab)}
    if not runs and summary["kind"] == "train":
        log = lab.ebbtide("logs", summary["id"], code=None).stdout
        runs = {summary["id"]} if "working on node 0" in log + shown else set()
    for run in runs:
        folder = lab.folder / "fetched" / run
        fetched = lab.ebbtide("fetch", run, folder, "--checkpoint", code=None)
        assert fetched.code == 0, f"{fetched.text}\n{json.dumps(summary, indent=1)}"
        if (archive := folder / "last.ckpt").exists():
            assert zipfile.Path(archive, "model").read_text() == "weights\n"
        else:
            assert (folder / "model").read_text() == "weights\n"
    return len(runs)
