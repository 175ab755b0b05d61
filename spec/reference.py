"""Writes the published schema and the field tables of docs/reference/spec.md from the models.

After a change to a model, run `python -m ebbtide.spec.reference docs`.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

from .models.schema import json_schema

_TABLE = re.compile(r"(<!-- fields: (\w+) -->\n)(?:\|.*\n)*")


def render(docs: Path) -> dict[Path, str]:
    """Return the content that each generated file should have."""
    schema, page = json_schema(), docs / "reference/spec.md"
    text = page.read_text("utf-8")
    tabled = {model for _, model in _TABLE.findall(text)}

    def table(marker: re.Match[str]) -> str:
        rows = _rows(schema["$defs"], marker[2], tabled)
        return "\n".join([f"{marker[1]}| Key | Default | Meaning |", "|---|---|---|", *rows, ""])

    return {
        page: _TABLE.sub(table, text),
        docs / "spec.schema.json": json.dumps(schema, indent=2) + "\n",
    }


def _rows(models: dict[str, Any], name: str, tabled: set[str], prefix: str = "") -> list[str]:
    """A model's fields, each followed by those of a nested model that has no table of its own."""
    required, rows = models[name].get("required", []), []
    fields = models[name]["properties"]
    for key in sorted(fields, key=lambda key: key not in required):
        field = fields[key]
        default = "required" if key in required else _default(field.get("default"))
        choices = ", ".join(f"`{choice}`" for choice in field.get("enum", []))
        meaning = field["description"] + (f" One of {choices}." if choices else "")
        meaning = f"`{field['const']}`" if "const" in field else meaning
        rows.append(f"| `{prefix}{key}` | {default} | {meaning} |")
        nested = dict.fromkeys(re.findall(r'"#/\$defs/(\w+)"', json.dumps(field)))
        step = ".NAME." if "additionalProperties" in json.dumps(field) else "."
        for inner in (model for model in nested if model not in tabled):
            rows += _rows(models, inner, tabled, f"{prefix}{key}{step}")
    return rows


def _default(value: Any) -> str:
    if isinstance(value, dict):
        # A nested model's own rows give the rest.
        named = [f"{key}: {value[key]}" for key in ("name", "max") if key in value]
        return f"`{{{', '.join(named)}}}`" if named else ""
    if value is None or value == [] or value == "":
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


if __name__ == "__main__":
    for path, content in render(Path(sys.argv[1])).items():
        path.write_text(content, "utf-8")
