"""What the next trial on a machine finds in the workdir."""

import subprocess

import pytest

from ebbtide.jobs.supervisor import fresh_workdir, layout

SETUP = "mkdir -p .venv/lib results; echo 1 > .venv/lib/tool; echo 2 > src/built.so"


@pytest.fixture
def hand_over(tmp_path, monkeypatch):
    """Returns what is left for the next trial, and whether it would skip `setup`."""
    monkeypatch.setenv("HOME", str(tmp_path))
    layout.base().mkdir()
    (layout.workdir() / "src").mkdir(parents=True)
    (layout.workdir() / "src/train.py").touch()

    def hand_over(setup, run, left_running=False):
        record, before = layout.base() / "setup.json", fresh_workdir.listing()
        subprocess.run(setup, shell=True, cwd=layout.workdir(), check=True)
        record.touch()
        fresh_workdir.record_setup(before, left_running=left_running)
        subprocess.run(run, shell=True, cwd=layout.workdir(), check=True)
        fresh_workdir.clear([record])
        return sorted(fresh_workdir.listing()), record.exists()

    return hand_over


def test_only_what_setup_made_stays_and_no_link_is_followed(hand_over, tmp_path):
    run = (
        "touch results/a .venv/lib/cache ../kept; mkdir -p ckpt/1; ln -s .. up; echo > src/train.py"
    )
    left = [".venv", ".venv/lib", ".venv/lib/tool", "results", "src", "src/built.so"]
    assert hand_over(SETUP, run) == (left, True)
    assert (tmp_path / "kept").exists()
    fresh_workdir.undo_setup()
    assert list(fresh_workdir.listing()) == ["src"]


@pytest.mark.parametrize(
    ("setup", "run", "left_running"),
    [
        (SETUP, "echo trained >> .venv/lib/tool", False),
        (SETUP, "rm -r results", False),
        (f"{SETUP}; echo patch >> src/train.py", "true", False),
        (SETUP, "true", True),
    ],
)
def test_setup_runs_again_if_its_work_would_not_be_there(hand_over, setup, run, left_running):
    assert hand_over(setup, run, left_running) == ([], False)
