import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ebbtide.jobs.supervisor import log_cap


@pytest.mark.parametrize("glimpse_seconds", [0, 60])
@settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(chunks=st.lists(st.binary(max_size=40), max_size=30))
def test_a_log_keeps_its_start_and_its_end_under_the_cap(monkeypatch, glimpse_seconds, chunks):
    sizes = {"START_BYTES": 50, "GLIMPSES_BYTES": 40, "END_BYTES": 20, "_GLIMPSE_BYTES": 5}
    for name, value in (sizes | {"_GLIMPSE_SECONDS": glimpse_seconds}).items():
        monkeypatch.setattr(log_cap, name, value)
    cap, whole = log_cap.LogCap(), b"".join(chunks)
    kept = b"".join(map(cap.feed, chunks)) + cap.finish()
    if len(whole) <= 50:
        assert kept == whole
    else:
        assert kept.startswith(whole[:50]) and kept.endswith(whole[50:][-20:])
        assert b"after %d bytes left out" % max(len(whole) - 70, 0) in kept
        assert len(kept) < 110 + 120, "the three parts, and the two notes"
