"""What Google Cloud and its provider do that a rehearsal seldom shows. No request is sent."""

import json
import os
from datetime import datetime
from types import SimpleNamespace

import pytest
from google.auth.exceptions import RefreshError
from google.oauth2.credentials import Credentials

from ebbtide.infra import errors
from ebbtide.infra.gcp import stages
from ebbtide.infra.gcp.api import GcpApi, credentials
from ebbtide.infra.gcp.doctor import Project
from ebbtide.infra.gcp.errors import RULES
from ebbtide.infra.gcp.fleet import GcpFleet
from ebbtide.infra.gcp.steps import DisksOutputs, InstancesOutputs, InstancesStep
from ebbtide.infra.gke import token
from ebbtide.infra.gke.cluster import GkeCluster
from ebbtide.infra.step import AppliedStep, Change
from ebbtide.infra.worlds import RealWorld
from ebbtide.spec import settings

WAITING = "Error waiting for instance to create: "
LOGIN = {
    "type": "authorized_user",
    "client_id": "id",
    "client_secret": "secret",
    "refresh_token": "token",
    "quota_project_id": "some-other-project",
}


@pytest.fixture(autouse=True)
def no_login(monkeypatch):
    for name in [n for n in os.environ if n.startswith(("GOOGLE_", "GCLOUD_", "USER_PROJECT"))]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("text", "kind", "cure"),
    [
        (WAITING + "Instance failed to start due to preemption.", errors.CapacityError, ""),
        (
            "Error waiting for status: Error waiting for instance to reach desired status "
            "RUNNING: couldn't find resource (21 retries)",
            errors.CapacityError,
            "",
        ),
        (
            "Error 403: Permission denied on 'locations/us-east5-d' (or it may not exist).",
            errors.CapacityError,
            "us-east5-d does not exist",
        ),
        (
            'NodePool ebb-a-3 was created in the error state "ERROR"',
            errors.CapacityError,
            "operations list",
        ),
        (
            'Error 403: Insufficient project quota to satisfy request: resource "CPUS_ALL_REGIONS"',
            errors.QuotaError,
            "",
        ),
        ("Error 400: Cluster is running incompatible operation op-1.", errors.TransientError, ""),
        (
            WAITING + "The resource 'a@p.iam.gserviceaccount.com' of type 'serviceAccount' was "
            "not found.",
            errors.TransientError,
            "spelling",
        ),
        (
            WAITING + "The user does not have access to service account 'a@p'.",
            errors.AuthError,
            "serviceAccountUser",
        ),
        (
            WAITING + "error while retrieving operation: googleapi: Error 503: backendError",
            errors.NoAnswerError,
            "",
        ),
        ("failed to load application credentials.", errors.AuthError, "application-default"),
        (
            "Error 404: The resource 'projects/d/global/images/family/old' was not found",
            errors.InvalidError,
            "vm_image",
        ),
        (
            "Error 412: Constraint constraints/compute.vmExternalIpAccess violated for project 1.",
            errors.InvalidError,
            "organisation policy",
        ),
        (
            "Error 412: Location ZONE:us-east4-a violates constraint "
            "constraints/gcp.resourceLocations on the resource r.",
            errors.CapacityError,
            "forbids this region",
        ),
        ("Error 412: Operation denied by org policy: [c]", errors.InvalidError, "policy"),
        (
            WAITING + "Quota 'SSD_TOTAL_GB' exceeded.  Limit: 250.0 in region us-east4.",
            errors.QuotaError,
            "disk_size",
        ),
        ("Reauthentication is needed.", errors.AuthError, "application-default"),
    ],
)
def test_a_refusal_gets_its_remedy(text, kind, cure):
    error = errors.classify(text, RULES)
    assert type(error) is kind
    assert cure in str(error).removeprefix(text)


@pytest.mark.parametrize("variable", ["GOOGLE_CREDENTIALS", "GCLOUD_KEYFILE_JSON"])
def test_calls_are_counted_against_the_project_that_the_provider_would_name(variable, monkeypatch):
    monkeypatch.setenv(variable, json.dumps(LOGIN))
    monkeypatch.setenv("GOOGLE_BILLING_PROJECT", "billed")
    assert credentials(None).quota_project_id is None
    monkeypatch.setenv("USER_PROJECT_OVERRIDE", "true")
    assert credentials(None).quota_project_id == "billed"
    monkeypatch.setenv("GOOGLE_IMPERSONATE_SERVICE_ACCOUNT", "a@p.iam.gserviceaccount.com")
    assert credentials(None).service_account_email == "a@p.iam.gserviceaccount.com"


def test_a_broken_key_is_not_quoted(monkeypatch):
    monkeypatch.setenv("GOOGLE_CREDENTIALS", '{"type": "hush"}')
    with pytest.raises(errors.AuthError, match="GOOGLE_CREDENTIALS is neither") as raised:
        credentials(None)
    assert "hush" not in str(raised.value)


def test_a_keys_relative_path_is_found_from_a_stacks_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "key.json").write_text("{}")
    monkeypatch.setenv("GOOGLE_CREDENTIALS", "key.json")
    assert settings.child_environment()["GOOGLE_CREDENTIALS"] == str(tmp_path / "key.json")
    inline = json.dumps(LOGIN | {"padding": "x" * 5000})
    monkeypatch.setenv("GOOGLE_CREDENTIALS", inline)
    assert settings.child_environment()["GOOGLE_CREDENTIALS"] == inline


@pytest.mark.parametrize(
    ("machine", "change"),
    [("g2-standard-4", Change.RESTART), ("a2-ultragpu-1g", Change.RECREATE)],
)
def test_the_provider_is_never_asked_to_stop_a_machine_with_a_local_ssd(machine, change):
    fields = dict.fromkeys(InstancesStep.model_fields)
    fields |= {"machine_type": machine, "boot": DisksOutputs(disks=["d"])}
    old = InstancesStep.model_construct(**fields)
    assert old.model_copy(update={"service_account": "a@p"}).change_from(old) is change


@pytest.mark.parametrize(
    ("changes", "notice"),
    [({}, 0), ({"labels": {"a": "b"}}, 0), ({"service_account": "a@p"}, 0), ({"tag": "x"}, 120)],
)
def test_a_machine_gets_a_notice_and_a_new_script_only_if_it_is_replaced_anyway(changes, notice):
    newer = {"preemption_notice": 120, "startup_revision": 1}
    stored = dict.fromkeys(set(InstancesStep.model_fields) - set(newer))
    stored |= {"machine_type": "g2-standard-4", "spot": True, "boot": DisksOutputs(disks=["d"])}
    old = AppliedStep(
        "vm", InstancesStep.model_construct(**stored), InstancesOutputs(names=["vm-0"])
    )
    wanted = old.step.model_copy(update=newer | changes)

    step = stages._as_created(wanted, SimpleNamespace(find=lambda _: old))

    assert (step.preemption_notice, step.startup_revision) == (notice, int(notice > 0))
    fleet = GcpFleet(SimpleNamespace(url=str), AppliedStep("vm", step, old.outputs))
    assert fleet.capabilities.notice.seconds == notice


@pytest.mark.parametrize(
    ("variables", "seconds", "words"),
    [
        ({"GOOGLE_CREDENTIALS": json.dumps(LOGIN)}, 3600, None),
        ({"GOOGLE_CREDENTIALS": json.dumps(LOGIN)}, 86400, "after 1 to 24 hours"),
        (
            {"GOOGLE_CREDENTIALS": json.dumps(LOGIN), "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT": "a@p"},
            *(86400, "after 1 to 24 hours"),
        ),
        ({"GOOGLE_OAUTH_ACCESS_TOKEN": "token"}, 7200, "lasts an hour"),
    ],
)
def test_a_login_that_may_end_before_the_run_is_named(monkeypatch, variables, seconds, words):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    checks = list(Project(GcpApi(RealWorld()), "lab").check_session(seconds))
    assert [words in check.detail for check in checks] == [True] * bool(words)


def test_after_a_login_has_ended_the_next_call_reads_the_credentials_again(monkeypatch):
    def expired(*_):
        raise RefreshError("Reauthentication is needed.")

    monkeypatch.setenv("GOOGLE_CREDENTIALS", json.dumps(LOGIN))
    monkeypatch.setattr(Credentials, "refresh", expired)
    api = GcpApi(RealWorld())
    with pytest.raises(errors.AuthError, match="application-default login"):
        api.token()
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", "new")
    assert api.token() == "new"


def test_a_connection_to_a_gke_cluster_picks_up_a_new_login(monkeypatch):
    def expired(*_):
        raise RefreshError("Reauthentication is needed.")

    monkeypatch.setenv("GOOGLE_CREDENTIALS", json.dumps(LOGIN))
    monkeypatch.setattr(Credentials, "refresh", expired)
    monkeypatch.setattr(GkeCluster, "refreshed", lambda self, _: self)
    cluster = GkeCluster(project="lab", location="us-east4", name="ebb-a-2", endpoint="127.0.0.1")
    api = cluster.connect(RealWorld(), "default")
    with pytest.raises(errors.AuthError, match="application-default login"):
        api.exec_request("pod", "job", ["true"], terminal=False)
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", "new")
    request = api.exec_request("pod", "job", ["true"], terminal=False)
    assert request.headers == {"authorization": "Bearer new"}


def test_the_credential_plugin_prints_the_token_and_its_expiry(monkeypatch, capsys):
    def renew(credentials, _):
        credentials.token, credentials.expiry = "fresh", datetime(2100, 1, 2, 3, 4, 5)

    monkeypatch.setenv("GOOGLE_CREDENTIALS", json.dumps(LOGIN))
    monkeypatch.setattr(Credentials, "refresh", renew)
    monkeypatch.setattr("sys.argv", ["token", "real"])
    token.main()
    status = json.loads(capsys.readouterr().out)["status"]
    assert status == {"token": "fresh", "expirationTimestamp": "2100-01-02T03:04:05Z"}
