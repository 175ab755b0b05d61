"""Turns pydantic's errors into findings that name the field, the cause and the fix."""

import re
from collections.abc import Iterator
from typing import Any, get_args

from pydantic_core import ErrorDetails

from .. import settings
from ..errors import Finding, KeyPath, shown, suggestion
from ..models.base import Model
from ..models.hints import FOREIGN, meant_key

# Under these keys, pydantic puts the side of the union that it took into an error's location.
_UNIONS = ("resources", "spec", "run", "workdir")
_SIDES = (
    *("gcp", "oci", "databricks", "gke", "kubernetes"),
    *("train", "serve", "sweep"),
    *("text", "mapping"),
)
# A key of these sections has a meaning of its own, so no misplaced key is said to belong there.
_NEVER_SUGGESTED = ("run", "s3", "scale_on", "secrets", "pool", "volume", "autoscale", "mounts")
_WANTED = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number, such as 1.5",
    "finite": "a number, such as 1.5",
    "string": "text",
    "list": "a list, such as [a, b]",
    "dict": "a mapping, such as {key: value}",
    "model": "a mapping, such as {key: value}",
}
_BOUNDS = {
    "gt": "is too small. Use more than {:g}.",
    "ge": "is too small. Use {:g} or more.",
    "lt": "is too large. Use less than {:g}.",
    "le": "is over the limit of {0:g}. Use {0:g} or less.",
}


def place_of(error: ErrorDetails) -> KeyPath:
    place: list[str | int] = []
    after_union = False
    for part in error["loc"]:
        is_side = after_union and part in _SIDES
        if not is_side and part != "[key]":
            place.append(part)
        after_union = part in _UNIONS or (after_union and isinstance(part, int))
    if error["type"].startswith("union_tag") and isinstance(error["input"], dict):
        place.append(error.get("ctx", {})["discriminator"].strip("'"))
    return tuple(place)


def explain(error: ErrorDetails, root: type[Model]) -> Finding:
    place = place_of(error)
    if error["type"] == "extra_forbidden":
        return Finding(place, _unknown_key(str(place[-1]), _model_at(root, error["loc"][:-1])))
    if error["type"] == "missing":
        model = _model_at(root, error["loc"][:-1])
        about = model.model_fields[str(place[-1])].description or ""
        return Finding(place, f"this is missing. Add it: {about[:1].lower()}{about[1:]}")
    return Finding(place, _bad_value(error))


def _bad_value(error: ErrorDetails) -> str:
    kind, value, context = error["type"], error["input"], error.get("ctx", {})
    if kind == "value_error":
        return str(context["error"])
    if kind == "union_tag_not_found":
        return (
            "this is missing. Use gcp, oci, databricks, gke or kubernetes. "
            f"To have one chosen, list your clouds in {settings.config_file()}."
        )
    if kind in ("literal_error", "union_tag_invalid"):
        choices = re.findall(r"'(\w+)'", context.get("expected") or context["expected_tags"])
        value = context.get("tag", value)
        hint = suggestion(str(value), choices)
        return f"{_described(value)} is not a choice here.{hint} Use one of {', '.join(choices)}."
    for bound, text in _BOUNDS.items():
        if bound in context:
            return f"{str(value)[:40]} {text.format(context[bound])}"
    if kind == "too_short":
        return "this list is empty. Add an entry."
    if kind == "too_long":
        return f"this list is over the limit of {context['max_length']} entries. Shorten it."
    if wanted := _WANTED.get(kind.partition("_")[0]):
        fix = "Quote it, or use | for several lines" if wanted == "text" else f"Write {wanted}"
        return f"{_described(value)} is not {wanted.partition(',')[0]}. {fix}."
    return f"{error['msg']}."


def _described(value: Any) -> str:
    if value is None:
        return "an empty value"
    return {dict: "a mapping", list: "a list"}.get(type(value)) or shown(value)


def _unknown_key(key: str, model: type[Model]) -> str:
    keys = _keys(model)
    if "\xa0" in key:
        return "this line has no-break spaces, which YAML takes for text. Use plain spaces."
    if ":" in key:
        return "unknown key. Put a space after the colon."
    trains = "run" in keys or _side(model) in ("gcp", "oci", "databricks")
    if trains and key in FOREIGN:
        return f"unknown key: {FOREIGN[key]}"
    sections = _sections_with(key, model)
    exact = [name for name, found in sections.items() if found == key]
    if (meant := meant_key(key, keys)) and not exact:
        return f"unknown key. Did you mean {meant}?"
    if exact:
        return f"unknown key here. It belongs under {' or '.join(exact)}."
    if sections:
        return f"unknown key. Did you mean {' or '.join(map('.'.join, sections.items()))}?"
    return f"unknown key. Use one of {', '.join(keys)}."


def _sections_with(key: str, model: type[Model]) -> dict[str, str]:
    """Returns the sections of `model` that take `key`, each with its spelling of it."""
    sections = {}
    for name, field in model.model_fields.items():
        inner = [known for each in _models_in(field.annotation) for known in _keys(each)]
        if name not in _NEVER_SUGGESTED and (meant := meant_key(key, inner)):
            sections[name] = meant
    return sections


def _keys(model: type[Model]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def _model_at(model: type[Model], location: KeyPath) -> type[Model]:
    candidates = [model]
    for part in location:
        if part in _SIDES:
            candidates = [each for each in candidates if _side(each) == part] or candidates
        elif isinstance(part, str) and part in candidates[0].model_fields:
            candidates = [*_models_in(candidates[0].model_fields[part].annotation)] or candidates
    return candidates[0]


def _side(model: type[Model]) -> str | None:
    field = model.model_fields.get("cloud") or model.model_fields.get("kind")
    return field.default if field else None


def _models_in(annotation: Any) -> Iterator[type[Model]]:
    if isinstance(annotation, type) and issubclass(annotation, Model):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
