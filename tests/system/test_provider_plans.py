"""The real providers' plans judge each update and replacement that `plan` and the simulator claim.

Every field of every GCP, GKE and OCI step is changed, and both versions are declared.
"""

import copy
from dataclasses import dataclass

import pytest

from ebbtide.infra.gcp import steps as gcp
from ebbtide.infra.oci import steps as oci
from ebbtide.infra.step import Change, Step
from ebbtide.simulator.world import World
from ebbtide.tests.support import terraform
from ebbtide.tests.support.declared import declared
from ebbtide.tests.support.step_changes import CHANGES, KEPT_VM

pytestmark = pytest.mark.xdist_group("provider-plans")

IN_PLACE = (Change.UPDATE, Change.RESTART)
# They hold nothing and serve nothing, so that replacing one is an update of its step.
GRANTS = (
    "BucketIAMMember",
    "InstanceIAMMember",
    "RepositoryIamMember",
    "NetworkSecurityGroupSecurityRule",
)
# Only the beta provider, which Pulumi wraps, has these.
BETA = ("scheduling.preemptionNoticeDuration",)


@dataclass
class Difference:
    case: object
    type: str
    old: dict
    new: dict
    replaced_for: list = ()


def take(inputs, path, source):
    """Gives `inputs` the value that `source` has at a dotted path, or none if it has none."""
    head, _, rest = path.partition(".")
    if rest and head in inputs:
        take(inputs[head], rest, source.get(head, {}))
    elif not rest and head in source:
        inputs[head] = source[head]
    elif not rest:
        inputs.pop(head, None)


@pytest.fixture(scope="module")
def differences():
    """Each resource that a case changes, with the provider's verdict."""
    programs = iter(declared([step for case in CHANGES for step in (case.old, case.new)]))
    found = []
    for case, before, after in zip(CHANGES, programs, programs, strict=True):
        for key in before.keys() & after.keys():
            old, (new, ignored) = copy.deepcopy((before[key][0], after[key]))
            for path in BETA:
                take(old, path, {})
            for path in (*ignored, *BETA):
                take(new, path, old)
            if old != new:
                found.append(Difference(case, key[0], old, new))
    verdicts = terraform.replacements([(each.type, each.old, each.new) for each in found])
    for each, fields in zip(found, verdicts, strict=True):
        each.replaced_for = fields
    assert {bool(fields) for fields in verdicts} == {True, False}
    return found


def test_every_field_of_every_step_has_a_case():
    kinds = [kind for name, kind in Step._kinds.items() if name.startswith(("gcp", "gke", "oci"))]
    changed = {(type(case.old), path.partition(".")[0]) for case in CHANGES for path in case.paths}
    # A shared network is found by its project or place, so another of those is another network.
    fixed = {(gcp.SharedNetworkStep, "project"), (oci.SharedNetworkStep, "place")}
    assert {(kind, field) for kind in kinds for field in kind.model_fields} - fixed <= changed


def test_what_plan_says_is_changed_in_place_is_not_replaced(differences):
    wrong = [
        f"{each.case}: {each.type} is replaced for {each.replaced_for}"
        for each in differences
        if each.replaced_for and each.case.claim in IN_PLACE and not each.type.endswith(GRANTS)
    ]
    assert wrong == []


def test_what_plan_says_is_replaced_must_be_or_has_a_reason_of_its_own(differences):
    replaced = [each.case for each in differences if each.replaced_for]
    by_choice = [case for case in CHANGES if case.claim not in IN_PLACE and case not in replaced]
    assert list(map(str, by_choice)) == [str(case) for case in CHANGES if case.reason]


def test_the_simulator_replaces_what_the_provider_does(differences, tmp_path):
    world = World(tmp_path)
    try:
        wrong = [
            f"{each.case}: {each.type} for {each.replaced_for}, in the simulator for {played}"
            for each in differences
            for played in [world.handler(each.type).diff(each.old, each.new).replaces]
            if bool(played) != bool(each.replaced_for)
        ]
    finally:
        world.close()
    assert wrong == []


def test_local_ssds_that_gcp_attaches_unasked_would_replace_and_are_ignored():
    read_back = {
        "scratchDisks": {"scratchDisks": [{"interface": "NVME"}]},
        "nodeConfig.ephemeralStorageLocalSsdConfig": {
            "nodeConfig": {"ephemeralStorageLocalSsdConfig": {"localSsdCount": 2}}
        },
    }
    pools = next(case.old for case in CHANGES if case.old.kind == "gke.node_pools")
    pairs = []
    for program, (path, found) in zip(declared([KEPT_VM, pools]), read_back.items(), strict=True):
        (type, _), (inputs, ignored) = next(iter(program.items()))
        take(state := copy.deepcopy(inputs), path, found)
        pairs.append((type, state, inputs))
        assert path in ignored
    assert all(terraform.replacements(pairs))
