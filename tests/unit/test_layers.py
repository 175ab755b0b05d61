"""Imports go down the list of layers, and heavy libraries load only when used."""

import ast
import tomllib

import pytest

from ebbtide.tests.support.lab import ROOT

LAYERS = ["cli", "deployments", "flows", "tasks", "runs", "jobs", "infra", "spec"]


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        package = ["ebbtide", *path.relative_to(ROOT).parts[:-1]]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = package[: len(package) - node.level + 1] if node.level else []
                module = [*base, *(node.module.split(".") if node.module else [])]
                yield from ((path, [*module, alias.name]) for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_go_down(layer):
    allowed = LAYERS[LAYERS.index(layer) :] + (["simulator"] if layer == "cli" else [])
    found = list(imports(layer))
    assert [(p, name) for p, name in found if name[0] == "ebbtide" and name[1] not in allowed] == []
    if LAYERS.index(layer) > LAYERS.index("tasks"):
        assert [path for path, name in found if name[0] == "prefect"] == []


def test_the_simulator_shares_no_rule_with_the_product():
    ours = {".".join(name[:3]) for _, name in imports("simulator") if name[0] == "ebbtide"}
    assert {name for name in ours if not name.startswith("ebbtide.simulator")} == {
        "ebbtide.spec.settings"
    }


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    files = (path for folder in [*LAYERS, "simulator"] for path in (ROOT / folder).rglob("*.py"))
    packages = {".".join(["ebbtide", *path.relative_to(ROOT).parts[:-1]]) for path in files}
    assert packages | {"ebbtide", "ebbtide.examples"} == set(listed)
