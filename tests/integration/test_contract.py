"""The contract on each simulated cloud. Kubernetes goes through it in the system tests."""

import pytest

from ebbtide.tests.support import contract
from ebbtide.tests.support.clouds import RESOURCES


@pytest.mark.parametrize("cloud", RESOURCES)
def test_a_lost_create_a_dead_flow_and_failing_deletes(lab, cloud):
    contract.a_lost_create_a_dead_flow_and_failing_deletes(
        lab, cloud, lambda: lab.sim.fault("delete-fails"), lab.sim.clear_faults
    )
