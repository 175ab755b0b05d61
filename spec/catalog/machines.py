"""Machine types, and the choice of one for a request."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ..errors import Fault, SpecError, suggestion
from ..models.resources import MachineResources

# A vCPU costs about as much as this many GB, which is enough to order machines without a region.
_GB_PER_VCPU_IN_PRICE = 7.5
# Where a spec names no memory, it gets a standard machine rather than the leanest there is.
STANDARD_GB_PER_VCPU = 3.75


@dataclass(frozen=True)
class Machine:
    name: str
    cpus: int | None = None
    memory: float | None = None
    gpu: str | None = None
    gpu_count: int = 0
    gpu_attached: bool = False
    on_demand: bool = True
    spot: bool = True
    # The parts that it is billed for, each with its quantity. Empty where none is known.
    parts: dict[str, float] = field(default_factory=dict, hash=False)

    @property
    def known(self) -> bool:
        return self.cpus is not None

    @property
    def size(self) -> float:
        return (self.cpus or 0) * _GB_PER_VCPU_IN_PRICE + (self.memory or 0)

    def holds(self, cpus: float | None, memory: float | None) -> bool:
        return (self.cpus or 0) >= (cpus or 0) and (self.memory or 0) >= (memory or 0)


class Mismatch(SpecError):
    """No machine satisfies a `resources` entry."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(Fault(message, field=f"resources.{key}"))
        self.key, self.message = key, message

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (self.key, self.message)


def choose(machines: Sequence[Machine], request: MachineResources, cloud: str) -> Machine:
    """The smallest machine that has the GPUs, CPUs and memory asked for."""
    with_gpus = _with_gpus(machines, request, cloud)
    fitting = [machine for machine in with_gpus if machine.holds(request.cpus, request.memory)]
    if not fitting:
        largest = max(with_gpus, key=lambda machine: machine.size)
        raise Mismatch(
            "memory" if largest.holds(request.cpus, None) else "cpus",
            f"the largest {cloud} machine with {request.accelerators or 'no GPU'} is "
            f"{describe(largest)}. Ask for less, or name an instance_type.",
        )
    cpus = request.cpus or (4 if request.gpu else 2)
    memory = request.memory or cpus * STANDARD_GB_PER_VCPU
    return min(fitting, key=lambda machine: (not machine.holds(cpus, memory), machine.size))


def confirm(machine: Machine, machines: Sequence[Machine], request: MachineResources) -> Machine:
    """Checks a machine that the user named against the rest of the request."""
    wanted = (request.gpu, request.gpu_count)
    if request.gpu and (machine.gpu, machine.gpu_count) != wanted:
        others = [other for other in machines if (other.gpu, other.gpu_count) == wanted]
        has = f"comes with {machine.gpu}:{machine.gpu_count}" if machine.gpu else "takes no GPU"
        raise Mismatch("accelerators", f"{machine.name} {has}. {instead(machine, others, request)}")
    if not machine.holds(request.cpus, request.memory):
        key = "memory" if machine.holds(request.cpus, None) else "cpus"
        raise Mismatch(
            key, f"this is more than {describe(machine)}. Remove {key} or instance_type."
        )
    return machine


def instead(machine: Machine, others: Sequence[Machine], request: MachineResources) -> str:
    """Return a sentence that suggests the nearest of `others`."""
    if not others:
        return "Remove instance_type to have a machine chosen."
    nearest = min(others, key=lambda other: abs(other.size - machine.size))
    article = "an" if (request.gpu or "").startswith(("A", "H", "L", "R")) else "a"
    gpus = f"{article} {request.gpu}" if request.gpu_count == 1 else request.accelerators
    return f"For {gpus}, use {nearest.name}."


def unknown(name: str, request: MachineResources) -> Machine:
    return Machine(name, gpu=request.gpu, gpu_count=request.gpu_count)


def describe(machine: Machine) -> str:
    return f"{machine.name} ({machine.cpus} vCPUs, {machine.memory:g} GB)"


def either(choices: Iterable[object]) -> str:
    *first, last = map(str, choices)
    return f"{', '.join(first)} or {last}" if first else last


def _with_gpus(machines: Sequence[Machine], request: MachineResources, cloud: str) -> list[Machine]:
    of_model = [machine for machine in machines if machine.gpu == request.gpu]
    if not of_model:
        models = sorted({machine.gpu for machine in machines if machine.gpu})
        hint = suggestion(request.gpu or "", models)
        raise Mismatch(
            "accelerators",
            f"the catalog has no {request.gpu} on {cloud}.{hint} Use {either(models)}, "
            "or name an instance_type.",
        )
    counts = sorted({machine.gpu_count for machine in of_model})
    if request.gpu_count not in counts:
        raise Mismatch(
            "accelerators",
            f"no {cloud} machine takes {request.gpu_count} of the {request.gpu}. "
            f"Use {either(counts)}.",
        )
    return [machine for machine in of_model if machine.gpu_count == request.gpu_count]
