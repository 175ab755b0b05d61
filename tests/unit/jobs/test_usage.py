"""The supervisor's samples, and what it concludes from them."""

import json
import math
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbtide.jobs.supervisor import gauges
from ebbtide.jobs.supervisor.sampler import Sampler
from ebbtide.jobs.supervisor.usage import Sample, Usage

quickly = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def test_samples_stay_few_and_even_while_the_totals_and_peaks_stay_exact():
    usage, count = Usage(), 4000
    for n in range(1, count + 1):
        load = 0 if n % 4 == 0 else 100
        usage.add(Sample(n * 10, 10, [load] * 8, [50] * 8, 20, 99 if n == 7 else 30, 10))

    stored = usage.to_json()
    samples = [Sample(*each) for each in stored["samples"]]
    assert len(json.dumps(stored)) < 40_000
    assert stored["totals"] == {
        "gpu_seconds": 40_000,
        "gpu_percent_seconds": 75 * 40_000,
        "idle_seconds": 10_000,
    }
    assert [each.time - each.seconds for each in samples] == [0, *(s.time for s in samples[:-1])]
    assert {each.seconds for each in samples[-60:]} == {10}
    assert max(each.seconds for each in samples) <= 40_000 / 100
    assert samples[0].memory == 99


@quickly
@given(st.lists(st.lists(st.text("0123456789.-e naif[]N/A", max_size=6), max_size=4), max_size=4))
def test_whatever_nvidia_smi_prints_gives_percents_or_nothing(rows):
    for gpu in gauges.parse_gpus("\n".join(", ".join(row) for row in rows)):
        assert all(each is None or (math.isfinite(each) and 0 <= each <= 100) for each in gpu)


@pytest.mark.parametrize(
    ("kills", "disk", "failed", "cause", "warning"),
    [
        (4, (50, 1e11), True, "ran out of memory", None),
        (4, (50, 1e11), False, None, "ran out of memory"),
        (3, (99.9, 1e6), True, "disk is full", None),
        (3, (95, 3e9), True, None, "nearly full: 95% is used, and 3.0 GB is left"),
        (3, (95, 1e11), True, None, None),
    ],
)
def test_a_shortage_is_named(tmp_path, monkeypatch, kills, disk, failed, cause, warning):
    monkeypatch.setattr(gauges, "PROC", tmp_path)
    monkeypatch.setattr(gauges, "disk", lambda _: gauges.Disk(*disk))
    (tmp_path / "vmstat").write_text("nr_free_pages 10\noom_kill 3\n")
    warnings = []
    state = SimpleNamespace(warn=warnings.append)
    sampler = Sampler({"idle_timeout": None, "gpus": 0, "is_pod": False}, None, state, None, list)
    (tmp_path / "vmstat").write_text(f"nr_free_pages 10\noom_kill {kills}\n")

    found = sampler.shortage(failed)

    assert cause in found if cause else found is None
    assert [warning in text for text in warnings] == ([True] if warning else [])
