"""What users and other processes rely on: the schema, the docs, the examples and the dump."""

import ast
import importlib
import json
import re
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

import ebbtide
from ebbtide.spec import Duration, from_dict, inspect, json_schema
from ebbtide.spec.reference import render

ROOT = Path(__file__).parents[3]


def is_spec(text):
    return re.search(r"(?m)^name:", text) and re.search(r"(?m)^(resources|steps|matrix):", text)


def blocks(page):
    found = re.findall(r"(?ms)^```yaml\n(.*?)^```", page.read_text("utf-8"))
    return [block for block in found if is_spec(block)]


@pytest.fixture
def load_block(write, job):
    """Loads a spec from the docs. A pipeline gets steps that make the outputs it names."""

    def load_block(text):
        steps = yaml.safe_load(text).get("steps", [])
        if "kind: sweep" in text:
            job("metrics: m.json", name="train.yaml")
        used = [*(path for step in steps for path in step.get("inputs", {}).values())]
        used += [step["model"] for step in steps if "model" in step]
        for step in steps:
            name = step.get("name", Path(step["spec"]).stem)
            outputs = [path.partition("/")[2] for path in used if path.startswith(f"{name}/")]
            job(f"outputs: {outputs}\nmetrics: m.json", name=step["spec"])
            if "model" in step:
                serve = "name: s, kind: serve, resources: {cloud: kubernetes}, model: {name: m}"
                write(f"{{{serve}}}", step["spec"])
        report = inspect(write(text), files=False)
        assert report.faults == [], text
        return report.spec

    return load_block


@pytest.fixture
def specs(load_block):
    return [load_block(block) for block in blocks(ROOT / "docs/reference/spec.md")]


def test_the_schema_and_the_tables_match_the_models():
    for path, content in render(ROOT / "docs").items():
        assert path.read_text("utf-8") == content, "run: python -m ebbtide.spec.reference docs"


def test_every_spec_in_the_docs_loads(load_block):
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    loaded = [load_block(block) for page in pages for block in blocks(page)]
    assert {spec.kind for spec in loaded} == {"train", "serve", "sweep", "pipeline"}


def test_every_example_loads_and_meets_the_schema():
    validator = jsonschema.Draft202012Validator(json_schema())
    paths = [path for path in ROOT.glob("examples/**/*.yaml") if is_spec(path.read_text("utf-8"))]
    assert paths
    for path in paths:
        # A model to serve is made by a training run, so it is not in the repository.
        assert [f for f in inspect(path).faults if f.field != "model.path"] == []
        validator.validate(yaml.safe_load(path.read_text("utf-8")))


def test_the_schema_takes_short_forms_and_refuses_mistakes():
    jsonschema.Draft202012Validator.check_schema(json_schema())
    validator = jsonschema.Draft202012Validator(json_schema())
    for block in blocks(ROOT / "docs/reference/spec.md"):
        spec = yaml.safe_load(block)
        validator.validate(spec)
        assert not validator.is_valid({**spec, "misspelt": 1})
    assert not validator.is_valid({"name": "a", "run": "x", "resources": {"cloud": "aws"}})


def test_a_dump_is_enough_to_rebuild_the_spec(specs):
    for spec in specs:
        rebuilt = from_dict(json.loads(json.dumps(spec.model_dump(mode="json"))))
        assert rebuilt == spec
        assert isinstance(rebuilt.max_duration, Duration)


def test_specs_pass_as_prefect_parameters(specs):
    from prefect import flow
    from prefect.utilities.schema_tools import validate

    for spec in specs:

        def run(spec: type(spec)):
            return spec

        wrapped = flow(run)
        schema = wrapped.parameters.model_dump_for_openapi()
        parameters = json.loads(json.dumps(wrapped.serialize_parameters({"spec": spec})))
        validate(parameters, schema, raise_on_error=True)
        assert wrapped.validate_parameters(parameters) == {"spec": spec}
        for model in schema["definitions"].values():
            assert all({"position", "description"} <= {*f} for f in model["properties"].values())


def test_settings_and_errors_import_without_pydantic(monkeypatch):
    monkeypatch.setattr(ebbtide, "spec", ebbtide.spec)
    for name in ("ebbtide.spec", "ebbtide.spec.settings", "ebbtide.spec.errors"):
        importlib.import_module(name)
    for name in [name for name in sys.modules if name.startswith("ebbtide.spec")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "pydantic", None)
    assert importlib.import_module("ebbtide.spec.settings").home()
    assert issubclass(importlib.import_module("ebbtide.spec").SpecError, Exception)


def test_type_checkers_see_the_names_that_are_exported_lazily():
    tree = ast.parse(Path(ebbtide.spec.__file__).read_text("utf-8"))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.level]
    declared = {
        alias.asname: getattr(importlib.import_module(f"ebbtide.spec.{node.module}"), alias.name)
        for node in imports
        for alias in node.names
    }
    assert declared == {name: getattr(ebbtide.spec, name) for name in ebbtide.spec.__all__}
