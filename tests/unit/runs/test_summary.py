"""What a run's summary says of its cost and of what to do next."""

from types import SimpleNamespace

import pytest

from ebbtide.runs.ledger.lease import LeaseHeldError
from ebbtide.runs.reporting import summary


@pytest.mark.parametrize("price", [0, None])
def test_a_run_with_no_charge_yet_costs_nothing_unless_its_price_is_unknown(price):
    attempt = SimpleNamespace(request={"candidate": {"offer": {"usd_hour": price}}})
    assert summary._cost([attempt], [], 0) == price


def test_the_commands_suggested_for_a_simulated_run_have_the_flag(ledger, begin):
    run = begin(teardown="never", keep_for="1h")
    with pytest.raises(LeaseHeldError) as refusal:
        begin(teardown="never", keep_for="1h")
    run.release()
    for text in (str(refusal.value), summary.summarize(ledger, run.id)["reason"]):
        assert f"`ebbtide resume {run.id} --simulate`" in text
        assert f"`ebbtide cancel {run.id} --simulate`" in text
