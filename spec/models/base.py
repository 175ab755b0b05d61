"""The base model and the value types that all specs share."""

import ipaddress
import math
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from ..errors import Finding, shown
from .units import Duration, gigabytes

HAS_NUL = "this holds a NUL character, which no program can be given. Remove it."


def _number_fields(schema: dict[str, Any]) -> None:
    # Prefect's run form orders by `position`, since JSON objects lose their order in its database.
    fields, required = schema["properties"], schema.get("required", [])
    ordered = sorted(fields, key=lambda key: (key != "cloud", key not in required))
    for position, key in enumerate(ordered):
        fields[key]["position"] = position


class Model(BaseModel):
    """The base of all spec models. Validation checks single values, and `findings` the rest."""

    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        json_schema_extra=_number_fields,
        serialize_by_alias=True,
        validate_by_name=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _defaults_for_blanks(cls, data: Any) -> Any:
        """Drop each key that has no value, in a file or a form, so that it gets its default."""
        if not isinstance(data, dict):
            return data
        known = {field.alias or name for name, field in cls.model_fields.items()}
        return {key: value for key, value in data.items() if value is not None or key not in known}

    def findings(self) -> Iterator[Finding]:
        """Yield this model's cross-field errors and warnings, without those of nested models."""
        return iter(())


class FileSchema(GenerateJsonSchema):
    """Generates the schema of a file as people write it, short forms included."""


@dataclass(frozen=True, eq=False)
class Also:
    """A short form that a file may use. The run form shows the full form alone."""

    form: JsonSchemaValue | Callable[[JsonSchemaValue], JsonSchemaValue]

    def __get_pydantic_json_schema__(self, core: Any, handler: Any) -> JsonSchemaValue:
        schema = handler(core)
        if not isinstance(handler.generate_json_schema, FileSchema):
            return schema
        return {"anyOf": [schema, self.form(schema) if callable(self.form) else self.form]}


class Tabs:
    """Describes a tagged union by `anyOf`, which Prefect's run form shows as tabs."""

    def __get_pydantic_json_schema__(self, core: Any, handler: Any) -> JsonSchemaValue:
        return {"anyOf": handler(core)["oneOf"]}


def matching(pattern: str, what: str, fix: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            parts = re.split(r"[,\s]+", value.strip())
            if len(parts) > 1 and "," in value and all(re.fullmatch(pattern, p) for p in parts):
                raise ValueError(
                    f"{shown(value)} is not {what}, but several in one text. "
                    "Name one, or write [a, b] where the key takes a list."
                )
            raise ValueError(f"{shown(value)} is not {what}. {fix}")
        return value

    return AfterValidator(check)


def lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def tagged(key: str, default: str | None = None) -> BeforeValidator:
    """Accepts the tag of a union in upper or lower case."""

    def normalise(value: Any) -> Any:
        if isinstance(value, dict) and (tag := value.get(key, default)) is not None:
            return {**value, key: lowered(str(tag))}
        return value

    return BeforeValidator(normalise)


def short_for(key: str) -> BeforeValidator:
    """Reads plain text as a mapping with that text under `key`."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str | dict | BaseModel) else value


def lasting(least: str = "0s", most: str | None = None) -> AfterValidator:
    """Bounds a duration. `forever` passes only where `most` says so."""

    def check(value: Duration) -> Duration:
        if value.seconds < Duration(least).seconds:
            raise ValueError(f"{value} is too short. Use {least} or more.")
        if most is None and math.isinf(value.seconds):
            raise ValueError("this must end some time. Write a duration such as 30m.")
        if most is not None and value.seconds > Duration(most).seconds:
            raise ValueError(f"{value} is too long. Use {most} or less.")
        return value

    return AfterValidator(check)


def _as_text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def _without_nul(value: str) -> str:
    if "\0" in value:
        raise ValueError(HAS_NUL)
    return value


def _not_blank(value: str) -> str:
    if not value.strip():
        raise ValueError("this is empty. Give it a value, or remove the key.")
    return value


def inside_workdir(value: str) -> str:
    path = posixpath.normpath(value)
    if path.startswith(("/", "~/")) or path.split("/")[0] == "..":
        raise ValueError(
            f"{shown(value)} leaves the workdir. Use a path inside it, such as results."
        )
    if path == ".":
        raise ValueError("this is the whole workdir. Name a folder inside it, such as results.")
    if "\\" in path:
        raise ValueError(f"{shown(value)} has a backslash. The job runs on Linux, so use /.")
    return path


def _cidr(value: str) -> str:
    try:
        address = ipaddress.IPv4Interface(value.strip())
    except ValueError:
        raise ValueError(
            f"{shown(value)} is not an IPv4 address or range. Write it like 203.0.113.0/24."
        ) from None
    if address.ip != address.network.network_address:
        raise ValueError(
            f"{value} mixes an address and a range. Write {address.ip}/32 or {address.network}."
        )
    return str(address.network)


def without_plus(value: Any) -> Any:
    return value.strip().removesuffix("+") if isinstance(value, str) else value


def in_gigabytes(value: Any) -> Any:
    return gigabytes(without_plus(value)) if isinstance(value, str) else value


Lower = BeforeValidator(lowered)
OneOrMore = BeforeValidator(listed)
OrOne = Also(lambda schema: schema["items"])
OrText = Also({"type": "string"})

Verbatim = Annotated[
    str,
    BeforeValidator(_as_text),
    AfterValidator(_without_nul),
    Also({"type": ["number", "boolean", "null"]}),
]
Text = Annotated[str, AfterValidator(_without_nul), AfterValidator(_not_blank)]
WorkdirPath = Annotated[Text, AfterValidator(inside_workdir)]
Cidrs = Annotated[list[Annotated[str, AfterValidator(_cidr)]], OneOrMore, OrOne]
Gigabytes = Annotated[float, Field(gt=0), BeforeValidator(in_gigabytes), OrText]
WholeGigabytes = Annotated[int, Field(gt=0), BeforeValidator(in_gigabytes), OrText]
Span = Annotated[Duration, lasting()]
Limit = Annotated[Duration, lasting("1s", "forever")]
