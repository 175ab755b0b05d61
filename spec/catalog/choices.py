"""Turns a `resources` entry that leaves a choice into one entry for each machine.

Such an entry is called open. A wish is one alternative in its `accelerators`, as `L4` or `80GB:8`.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic import ValidationError

from ..errors import shown, suggestion
from ..models.base import lowered
from ..models.gcp import GcpResources
from ..models.gpus import by_memory, gpu_memory
from ..models.oci import OciResources
from ..models.resources import one_accelerator
from .lookup import gpu_sets, is_offered, offers
from .machines import Mismatch, either

Entry = dict[str, Any]
MODELS = {"gcp": GcpResources, "oci": OciResources}
"""The clouds among which ebbtide can choose, because the catalog has their machines."""
ANY_ACCOUNT: dict[str, Entry] = {"gcp": {"project": "any"}, "oci": {"compartment": "any"}}
"""Completes an entry that is only priced."""
MOST_ALTERNATIVES = 32


@dataclass
class Choice:
    entries: list[Entry]
    """In the order to try."""
    reasons: list[str] = field(default_factory=list)
    """Why that is the order."""
    left_out: list[str] = field(default_factory=list)
    """The listed GPUs that no machine has."""


class _Option(NamedTuple):
    rank: tuple[bool, int, float]
    """Whether it is the fallback of `use_spot: auto`, the index of its wish, and its price."""
    entry: Entry
    wish: Any


def is_open(entry: Any) -> bool:
    """Whether an entry for machines lists GPUs, asks by memory or has `use_spot: auto`."""
    if not isinstance(entry, dict) or lowered(entry.get("cloud")) not in tuple(MODELS):
        return False
    wishes = _wishes(entry)
    return _is_auto(entry) or wishes != [entry.get("accelerators")] or bool(_memory(wishes[0]))


def choose(variants: Sequence[Entry]) -> Choice:
    """Expands one entry, given as it would be written for each cloud that it may use.

    Raises Mismatch if no machine fits. An entry with another fault comes back for its model
    to report.
    """
    variants = [variant | {"cloud": lowered(variant["cloud"])} for variant in variants]
    wishes = _wishes(variants[0])
    if not 0 < len(wishes) <= MOST_ALTERNATIVES:
        raise Mismatch("accelerators", f"list 1 to {MOST_ALTERNATIVES} GPUs, such as [L4, A10].")
    for wish in wishes:
        _require_readable(wish)
    if not (valid := [variant for variant in variants if _is_valid(_without_choices(variant))]):
        return Choice([_without_choices(min(variants, key=_unknown_keys))])
    refusals: list[Mismatch] = []
    options = sorted(_options(valid, wishes, refusals), key=lambda option: option.rank)
    # A machine with no price has no place in an order by price, and would rule out max_cost.
    priced = [option.wish for option in options if option.rank[-1] < math.inf]
    options = [
        option
        for option in options
        if option.rank[-1] < math.inf or not (_memory(option.wish) and option.wish in priced)
    ]
    if not options:
        raise _nothing_fits(valid, wishes, refusals)
    entries = [
        o.entry for n, o in enumerate(options) if o.entry not in (p.entry for p in options[:n])
    ]
    left_out = [str(wish) for wish in wishes if all(option.wish != wish for option in options)]
    return Choice(entries, list(_reasons(valid, wishes)), left_out)


def expand(entries: Any) -> Any:
    """Replaces each open entry of a `resources` list. Raises ValueError if no machine fits one."""
    if not isinstance(entries, list) or not any(map(is_open, entries)):
        return entries
    try:
        return [
            e for each in entries for e in (choose([each]).entries if is_open(each) else [each])
        ]
    except Mismatch as mismatch:
        raise ValueError(f"{mismatch.key}: {mismatch.message}") from None


def _options(
    variants: Sequence[Entry], wishes: list[Any], refusals: list[Mismatch]
) -> Iterator[_Option]:
    for variant in variants:
        markets = [{"use_spot": True}, {"use_spot": False}] if _is_auto(variant) else [{}]
        for market in markets:
            for index, wish in enumerate(wishes):
                for accelerators in _models_for(wish, variant["cloud"]):
                    entry = variant | market | {"accelerators": accelerators}
                    try:
                        rank = (market.get("use_spot") is False, index, _price(entry))
                    except Mismatch as refusal:
                        refusals.append(refusal)
                    else:
                        yield _Option(rank, entry, wish)


def _price(entry: Entry) -> float:
    """The price in the first of the entry's regions that has the machine. Raises if none has."""
    resources = MODELS[entry["cloud"]].model_validate(entry)
    for finding in resources.findings():
        if "use_spot" in finding.message and not finding.warning:
            raise Mismatch(str(finding.place[0]), finding.message)
    every = offers(resources)
    if not (found := [offer for offer in every if is_offered(resources, offer.region)]):
        places = either(offer.region for offer in every)
        message = f"the catalog has no {resources.gpu or 'such machine'} in {places}."
        raise Mismatch("regions", f"{message} `ebbtide gpus --all-regions` shows where.")
    return found[0].usd_hour or math.inf


def _models_for(wish: Any, cloud: str) -> list[str | None]:
    if not (wanted := _memory(wish)):
        return [wish if wish is None else one_accelerator(wish)]
    memory, count = wanted[0], wanted[1] or 1
    fitting = (g for g, n in gpu_sets(cloud) if n == count and (gpu_memory(g) or 0) >= memory)
    return [f"{gpu}:{count}" for gpu in fitting]


def _reasons(variants: Sequence[Entry], wishes: list[Any]) -> Iterator[str]:
    if _is_auto(variants[0]):
        yield "spot before on demand, for use_spot: auto"
    if len(wishes) > 1:
        yield "the GPUs as they are listed"
    for wanted in filter(None, map(_memory, wishes)):
        yield f"GPUs of {wanted[0]:g} GB or more, cheapest first"
    if len(variants) > 1:
        yield f"the cheaper of {' and '.join(each['cloud'] for each in variants)} first"


def _nothing_fits(variants: list[Entry], wishes: list[Any], refusals: list[Mismatch]) -> Mismatch:
    if len(variants) == len(wishes) == 1 and refusals and not _memory(wishes[0]):
        return refusals[-1]
    clouds = [variant["cloud"] for variant in variants]
    known = {gpu for cloud in clouds for gpu, _ in gpu_sets(cloud)}
    names = (one_accelerator(w).partition(":")[0] for w in wishes if w and not _memory(w))
    hint = next((suggestion(name, known) for name in names if name not in known), "")
    others = sorted({refusal.key for refusal in refusals} - {"accelerators"})
    wanted = either(wish or "no GPU" for wish in wishes)
    return Mismatch(
        "accelerators",
        f"no machine on {either(clouds)} has {wanted}"
        + (f", given {' and '.join(others)}" if others else "")
        + f".{hint} `ebbtide gpus --all-regions` lists what there is.",
    )


def _wishes(entry: Mapping[str, Any]) -> list[Any]:
    """The entry's alternatives. `{L4: 1, A10: 1}` and `{L4:1, A10:1}` are lists too."""
    value = entry.get("accelerators")
    if isinstance(value, dict) and (len(value) > 1 or None in value.values()):
        return [name if count is None else f"{name}:{count}" for name, count in value.items()]
    if isinstance(value, str) and "," in value:
        return [part.strip() for part in value.strip("[]{} ").split(",")]
    return list(value) if isinstance(value, list | tuple) else [value]


def _memory(wish: Any) -> tuple[float, int | None] | None:
    if isinstance(wish, dict) and len(wish) == 1:
        wish = "{}:{}".format(*next(iter(wish.items())))
    return by_memory(wish) if isinstance(wish, str) else None


def _require_readable(wish: Any) -> None:
    try:
        if wish is not None and not _memory(wish):
            one_accelerator(wish)
    except ValueError:
        message = f"{shown(wish)} is not a GPU and a count. Write it like L4:1 or 80GB:8."
        raise Mismatch("accelerators", message) from None


def _is_auto(entry: Mapping[str, Any]) -> bool:
    return lowered(entry.get("use_spot")) == "auto"


def _without_choices(entry: Entry) -> Entry:
    return entry | {"accelerators": None} | ({"use_spot": False} if _is_auto(entry) else {})


def _unknown_keys(entry: Entry) -> int:
    return len(entry.keys() - MODELS[entry["cloud"]].model_fields.keys())


def _is_valid(entry: Entry) -> bool:
    try:
        MODELS[entry["cloud"]].model_validate(entry)
    except ValidationError:
        return False
    return True
