"""A machine's `nvidia-smi`, run as a script: MODEL COUNT MIB SEED, then the user's arguments."""

import sys
import uuid

DRIVER = "580.65.06"
UNITS = {"memory": "MiB", "utilization": "%"}


def main(model: str, count: str, memory: str, seed: str, *arguments: str) -> int:
    gpus = [describe(index, model, count, memory, seed) for index in range(int(count))]
    options = parse(arguments)
    if "-L" in options or "--list-gpus" in options:
        for gpu in gpus:
            print(f"GPU {gpu['index']}: {model} (UUID: {gpu['uuid']})")
    elif "--query-gpu" in options:
        return query(gpus, split(options["--query-gpu"]), split(options.get("--format", "")))
    elif options:
        print(f"The simulated nvidia-smi takes -L and --query-gpu, not {' '.join(arguments)}.")
        return 2
    else:
        print(f"NVIDIA-SMI {DRIVER}    Driver Version: {DRIVER}    (simulated: jobs use the CPU)")
        for gpu in gpus:
            print(f"{gpu['index']:>3}  {model}    0MiB / {memory}MiB")
    return 0


def describe(index: int, model: str, count: str, memory: str, seed: str) -> dict[str, str]:
    identity = f"GPU-{uuid.uuid5(uuid.NAMESPACE_OID, f'{seed}/{index}')}"
    return {
        "index": str(index),
        "count": count,
        "name": model,
        "gpu_name": model,
        "uuid": identity,
        "gpu_uuid": identity,
        "driver_version": DRIVER,
        "memory.total": memory,
        "memory.free": memory,
        "memory.used": "0",
        "utilization.gpu": "0",
        "utilization.memory": "0",
        "temperature.gpu": "30",
    }


def query(gpus: list[dict[str, str]], fields: list[str], style: list[str]) -> int:
    if "csv" not in style:
        print('"--format=" switch is missing. Please run "nvidia-smi -h" for help.')
        return 2
    for name in fields:
        if name not in gpus[0]:
            print(f'Field "{name}" is not a valid field to query.')
            return 2
    units = {name: UNITS.get(name.split(".")[0]) for name in fields}
    if "noheader" not in style:
        print(", ".join(f"{name} [{units[name]}]" if units[name] else name for name in fields))
    if "nounits" in style:
        units = {}
    for gpu in gpus:
        print(", ".join(f"{gpu[name]} {units.get(name) or ''}".strip() for name in fields))
    return 0


def parse(arguments: tuple[str, ...]) -> dict[str, str]:
    options = {}
    rest = iter(arguments)
    for argument in rest:
        name, equals, value = argument.partition("=")
        takes_next = not equals and name in ("--query-gpu", "--format")
        options[name] = next(rest, "") if takes_next else value
    return options


def split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
