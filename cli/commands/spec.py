"""`init`, `import`, `check` and `schema`. None needs a cloud or a server."""

import os
import shutil
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ...spec.errors import SpecError, suggestion
from ..options import DEFAULT_SPEC, Json, Overrides, Simulate, SpecFile, spec_path
from ..output import print_json, printable

EXAMPLES = Path(__file__).parents[2] / "examples"
# The file by which an example is run, and the command that runs it. A flow outranks a spec.
_ENTRY_POINTS = {DEFAULT_SPEC: "ebbtide run", "flow.py": "python"}


def init(
    example: Annotated[str, typer.Argument(help="Which example. `list` shows them.")] = "digits",
    simulate: Simulate = False,
    as_json: Json = False,
) -> None:
    """Write a working example into this folder. Overwrites nothing.

    Example: ebbtide init list
    Example: ebbtide init finetune
    """
    entry_points = _entry_points()
    known = {name: _description(file) for name, file in entry_points.items()}
    listing = "\n".join(f"  {name:<10} {title}" for name, title in known.items())
    if example == "list":
        return print_json(known) if as_json else print(listing)
    if example not in known:
        raise SpecError(f"There is no example {example!r}.{suggestion(example, known)}\n{listing}")
    source = EXAMPLES / example
    found = (path for path in sorted(source.rglob("*")) if "__pycache__" not in path.parts)
    files = [path.relative_to(source) for path in found if path.is_file()]
    if taken := [str(path) for path in files if path.exists() or path.is_symlink()]:
        raise SpecError(f"This folder has {', '.join(taken)} already. Use an empty folder.")
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source / path, path)
    if as_json:
        return print_json({"example": example, "files": list(map(str, files))})
    entry_point = entry_points[example].name
    print(f"Wrote {', '.join(map(str, files))}.")
    print(f"Next: {_ENTRY_POINTS[entry_point]} {entry_point} --simulate")


def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A SkyPilot or dstack task.")],
    simulate: Simulate = False,
    as_json: Json = False,
) -> None:
    """Print a SkyPilot or dstack task as a spec, and list what could not be carried over.

    Example: ebbtide import task.yaml > ebbtide.yaml
    """
    from ...spec.importing import import_file

    imported = import_file(file)
    if as_json:
        notes = list(map(asdict, imported.notes))
        return print_json({"tool": imported.tool, "spec": imported.text, "notes": notes})
    sys.stdout.buffer.write(imported.text.encode())
    for note in imported.notes:
        typer.echo(printable(str(note)), err=True)


def check(
    file: SpecFile, overrides: Overrides = None, simulate: Simulate = False, as_json: Json = False
) -> None:
    """Validate a spec offline, and report every error at once.

    Example: ebbtide check train.yaml
    """
    # Or pydantic reads the entry points of every installed package, to find its plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    from ...spec.loading.loader import inspect

    report = inspect(spec_path(file), overrides or ())
    faults, warnings = list(report.faults), list(report.warnings)
    if report.spec and report.spec.kind != "serve":
        from ...jobs.local_checks import inspect_local

        local_faults, local_warnings = inspect_local(report.spec)
        faults += local_faults
        warnings += local_warnings
    if as_json:
        found = {"faults": faults, "warnings": warnings}
        print_json({"ok": not faults} | {k: list(map(asdict, v)) for k, v in found.items()})
    else:
        for line in [*faults, *(f"Warning: {warning}" for warning in warnings)]:
            typer.echo(line, err=True)
        if not faults:
            print(f"{file} is valid.")
    raise typer.Exit(2 if faults else 0)


def schema(simulate: Simulate = False, as_json: Json = False) -> None:
    """Print the JSON Schema of specs, for an editor.

    Example: ebbtide schema > ebbtide.schema.json
    """
    from ...spec.models.schema import json_schema

    print_json(json_schema())


def _entry_points() -> dict[str, Path]:
    """Map each example's name to the spec or flow file by which it is run."""
    files = (file for name in _ENTRY_POINTS for file in EXAMPLES.glob(f"*/{name}"))
    return dict(sorted({file.parent.name: file for file in files}.items()))


def _description(entry_point: Path) -> str:
    """Return the file's first line, which is a comment in a spec and a docstring in a flow."""
    return entry_point.read_text("utf-8").partition("\n")[0].strip('#" ')
