import tarfile
from pathlib import Path
from uuid import uuid4

import jsonschema
import pytest
from prefect.events import Resource
from prefect.utilities.names import generate_slug
from prefect.utilities.schema_tools import ValidationError, validate

from ebbtide import flows
from ebbtide.deployments import automations
from ebbtide.deployments.definitions import definitions
from ebbtide.deployments.packaging import package
from ebbtide.deployments.parameter_schema import form_schema
from ebbtide.infra.world import open_world
from ebbtide.spec import SpecError, from_dict, inspect, load
from ebbtide.tasks._support.naming import is_generated
from ebbtide.tasks._support.overrides import overridden
from ebbtide.tests.support.lab import ROOT

EXAMPLES = sorted(ROOT.glob("examples/*/ebbtide.yaml"))
RULE = "{event: queue.deep, min: 2}"


def as_the_server_does(parameters, schema):
    validate(parameters, schema, raise_on_error=True)


def example(name, *overrides):
    return load(ROOT / "examples" / name / "ebbtide.yaml", overrides)


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.parent.name)
def test_every_example_passes_its_own_form_and_survives_an_override(file):
    spec = inspect(file, files=False).spec
    own = definitions([spec], simulate=False)[0]
    assert own.title == f"{spec.kind}/{spec.name}"
    schema = form_schema(own.flow, simulate=False)
    jsonschema.validate(own.parameters, schema)
    as_the_server_does({"spec": spec.model_dump(mode="json")}, schema)  # with its nulls
    assert own.entrypoint == f"ebbtide.flows.{spec.kind}.{spec.kind}"
    assert from_dict(own.parameters["spec"]) == spec
    changed = overridden(spec, ["labels.try=007"])
    assert changed == spec.model_copy(update={"labels": spec.labels | {"try": "007"}})


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("max_duration=soon", "^max_duration: "),
        ("workdir=code", "^'code' has no folder.*in full"),
        ("inputs.data=../data", "in full"),
        ("workdir=[a]", "^workdir: [^\n]*$"),
        ("nodes=2", "nodes"),
    ],
)
def test_a_bad_override_names_its_field(override, words):
    with pytest.raises(SpecError, match=words):
        overridden(example("digits"), [override])


def test_an_override_replaces_a_pipeline_step_by_a_file_named_in_full():
    spec, file = example("pipeline"), ROOT / "examples/pipeline/train.yaml"
    changed = overridden(spec, ["steps.1.spec.envs.EXTRA=1"])
    assert changed != spec and overridden(changed, [f"steps.1.spec={file}"]) == spec
    with pytest.raises(SpecError, match="in full"):
        overridden(spec, ["steps.1.spec=train.yaml"])


def test_the_form_puts_the_limits_first_and_names_a_bad_one():
    own = definitions([example("digits")], simulate=False)[0]
    schema = form_schema(own.flow, simulate=False)
    fields = schema["definitions"]["TrainSpec"]["properties"]
    order = sorted(fields, key=lambda key: fields[key]["position"])
    assert order[:5] == ["name", "run", "envs", "max_cost", "max_duration"]
    assert schema["definitions"]["GcpResources"]["title"] == "gcp"
    with pytest.raises(ValidationError, match=r"max_cost.*less than or equal to the minimum of 0"):
        as_the_server_does({"spec": own.parameters["spec"] | {"max_cost": -1}}, schema)


@pytest.mark.parametrize("name", ["three epochs", "my-test", "lr", "digits-k3x9qv"])
def test_a_typed_name_is_told_from_one_that_prefect_made_up(name):
    assert is_generated(generate_slug(2)) and not is_generated(name)


def test_a_simulated_deployment_cannot_be_switched_to_a_real_cloud():
    for each in definitions([example("digits")], simulate=True):
        assert each.name.endswith("-sim")
        switch = form_schema(each.flow, simulate=True)["properties"]["simulate"]
        assert (switch["position"], each.parameters["simulate"]) == (0, True)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(False, switch)


def test_simulated_events_start_nothing_real():
    def starts(simulate, resource):
        trigger = automations.starting("train/x", uuid4(), ["a.b"], simulate).trigger
        return trigger.match.includes([Resource({"prefect.resource.id": resource})])

    assert not starts(False, "ebbtide.simulated.run.x")
    assert all([starts(False, "ebbtide.run.x"), starts(False, "dataset.x")])
    assert starts(True, "ebbtide.simulated.alert.json")


@pytest.mark.parametrize(
    ("message", "count", "resumed"),
    [
        ("Process exited with status code: -9. It was killed.", 1, True),
        ("ebbtide heard no heartbeat for 90 s.", 3, True),
        ("ebbtide heard no heartbeat for 90 s.", 4, False),
        ("Execution was aborted by an interrupt signal.", 1, False),
        ("Execution was aborted by a termination signal.", 1, False),
        ("Process exited with status code: -15.", 1, False),
    ],
)
def test_only_a_death_is_resumed_and_only_so_often(message, count, resumed):
    (resume,) = (each for each in automations.shared() if "resume" in each.name)
    labels = {"prefect.state-message": message, "prefect.run-count": str(count)}
    assert resume.trigger.match.matches(Resource({"prefect.resource.id": "x", **labels})) == resumed


def test_a_pipelines_service_gets_a_scaler_and_only_unattended_runs_are_serial():
    specs = [example("pipeline", f"steps.2.spec.scale_on={RULE}"), example("digits")]
    found = {each.title: each for each in definitions(specs, simulate=False)}
    assert found["scale/retrain-service"].flow is flows.scale
    assert (
        found["pipeline/retrain"].concurrency_limit,
        found["train/digits"].concurrency_limit,
    ) == (1, None)
    with pytest.raises(SpecError, match="Two specs are named digits"):
        definitions([specs[1], specs[1]], simulate=False)


def test_packaging_stores_each_steps_code_and_names_what_stays_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("EBBTIDE_HOME", str(tmp_path))
    spec, warnings = example("pipeline"), []
    packaged = package(spec, open_world(True), warnings.append)
    for step in packaged.steps[:2]:
        with tarfile.open(step.spec.workdir) as archive:
            assert "train.py" in archive.getnames()
    assert Path(spec.steps[0].spec.workdir).is_dir()
    assert sum("no storage" in warning for warning in warnings) == 2
    assert "canary.samples" in warnings[-1]
