"""Imports go down the list of layers, and heavy libraries load only when used."""

import ast
import pkgutil
import re
import tomllib

import pytest

from ebbtide.tests.support.lab import ROOT

LAYERS = ["cli", "deployments", "flows", "tasks", "runs", "jobs", "infra", "spec"]
CLOUDS = ["gke", "gcp", "oci", "databricks", "kubernetes"]
# Within a layer, each row may import its own modules and those of later rows. Packages that share
# a row do not import each other. "*" is every module that is not named.
SUB_LAYERS = {
    "cli": [["main", "__main__"], ["commands"], ["*"]],
    "runs": [
        ["groups"],
        ["*"],
        ["lifecycle"],
        ["environment"],
        ["reporting"],
        ["ledger"],
        ["registry", "retries", "interrupts"],
    ],
    "jobs": [
        ["ssh", "databricks", "serving"],
        ["*"],
        ["workdir"],
        ["storage"],
        ["supervisor"],
    ],
    "infra": [["gke"], CLOUDS[1:], ["engine"], ["*"], ["local"]],
    "spec": [["__init__", "reference"], ["importing"], ["loading"], ["models", "catalog"], ["*"]],
}
# A model's checks ask the catalog, whose look-ups take models.
MUTUAL = {"models", "catalog"}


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


@pytest.mark.parametrize("layer", SUB_LAYERS)
def test_imports_go_down_between_sub_packages(layer):
    ranks = {name: rank for rank, row in enumerate(SUB_LAYERS[layer]) for name in row}
    assert {path.parent.name for path in (ROOT / layer).glob("*/__init__.py")} <= set(ranks)
    wrong = []
    for path, name in imports(layer):
        if name[:2] == ["ebbtide", layer]:
            importer = path.relative_to(ROOT / layer).parts[0].removesuffix(".py")
            ours, theirs = (part if part in ranks else "*" for part in (importer, name[2]))
            if ours != theirs and ranks[ours] >= ranks[theirs] and {ours, theirs} != MUTUAL:
                wrong.append((path, name))
    assert wrong == []


def test_gke_builds_on_gcp_and_kubernetes_alone():
    used = {name[2] for _, name in imports("infra/gke") if name[:2] == ["ebbtide", "infra"]}
    assert used & set(CLOUDS) == {"gke", "gcp", "kubernetes"}


@pytest.mark.parametrize("cloud", CLOUDS)
def test_each_cloud_has_the_same_files(cloud):
    found = {path.stem for path in (ROOT / "infra" / cloud).iterdir()}
    expected = {"cloud", "stages", "steps", "components", "inventory", "doctor"}
    # GKE is reached by GCP's API, and fails in GCP's words.
    assert found >= expected | (set() if cloud == "gke" else {"api", "errors"})
    assert (ROOT / "tasks" / f"{cloud}.py").exists()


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


@pytest.mark.parametrize("pattern", ["Dockerfile", "docs/**/*.md", "tests/**/*.py"])
def test_imports_written_inside_text_still_resolve(pattern):
    """No linter reads these, so they are what a moved module leaves behind."""
    text = "\n".join(path.read_text() for path in ROOT.glob(pattern))
    found = re.findall(r"from (ebbtide(?!\.tests)[\w.]*) import (\w+(?:, \w+)*)", text)
    assert found
    for module, names in set(found):
        for name in names.split(", "):
            pkgutil.resolve_name(f"{module}.{name}")
