"""Instances and their boot volumes."""

from typing import TYPE_CHECKING

from ..errors import CloudError
from ..faults import COMPUTE_FAULTS
from ..machines import Machine
from ..plugin import Call, Plugin
from ..store import Json, Resource
from . import base, errors, launch, offerings
from .base import OciHandler, dig

if TYPE_CHECKING:
    from ..world import World


class Instances(OciHandler):
    type = base.INSTANCE
    required = ("compartmentId", "availabilityDomain")
    replace_on = (
        "availabilityDomain",
        "metadata.ssh_authorized_keys",
        "metadata.user_data",
        "createVnicDetails.subnetId",
        "preemptibleInstanceConfig",
    )
    write_only = ("preserveBootVolume",)
    faults = COMPUTE_FAULTS

    def __init__(self, world: "World", plugin: Plugin) -> None:
        super().__init__(world)
        self._plugin = plugin

    def check(self, call: Call) -> None:
        super().check(call)
        for path in ("createVnicDetails.assignPublicIp", "sourceDetails.bootVolumeSizeInGbs"):
            if not isinstance(dig(call.inputs, path), str | None):
                raise CloudError(f"{path}: expected a string.")

    def identify(self, call: Call) -> Resource:
        resource = super().identify(call)
        resource.location = call.inputs["availabilityDomain"]
        resource.data["launch"] = launch.read(call.inputs, "sourceId")
        return resource

    def inspect(self, resource: Resource, inputs: Json) -> None:
        launch.inspect(self.store, resource.region, launch.read(inputs, "sourceId"))

    def is_reserved(self, resource: Resource) -> bool:
        return bool(resource.data["launch"]["reservation"])

    def create(self, resource: Resource, call: Call) -> None:
        if self.world.faults.take(base.LAUNCH_FAILS, resource.places):
            raise CloudError(
                "work request did not succeed, workId: ocid1.coreservicesworkrequest.oc1..a, "
                "entity: instance, action: CREATED. Message: A problem occurred."
            )
        self.boot(resource)

    def boot(self, resource: Resource) -> None:
        machine = self.world.machines.boot(launch.machine(self.store, resource), self._plugin)
        if machine.gpu_count and not launch.has_driver(resource):
            machine.has_driver = False
            self._restart(machine)
        resource.outputs = {
            "publicIp": machine.public_ip,
            "privateIp": machine.private_ip,
            "bootVolumeId": base.new_ocid(base.BOOT_VOLUME, resource.region),
        }

    def change(self, resource: Resource, call: Call) -> None:
        """Applies changes in the provider's order: the volume's size, then shape and image."""
        now, wanted = resource.data["launch"], launch.read(call.inputs, "sourceId")
        if wanted["disk"] < now["disk"]:
            raise errors.invalid("The size of a boot volume cannot be decreased.")
        now["disk"] = wanted["disk"]
        resized = any(now[key] != wanted[key] for key in ("shape", "ocpus", "memory"))
        if resized:
            self._allow_resize(resource, wanted["shape"])
        resource.data["launch"] = wanted
        machine = self._machine(resource)
        launch.fit_gpus(machine, wanted)
        if resized or now["image"] != wanted["image"]:
            self._restart(machine, erase=now["image"] != wanted["image"])

    def act(self, resource: Resource, action: str) -> None:
        if action not in ("START", "STOP", "SOFTSTOP", "RESET", "SOFTRESET"):
            raise errors.invalid(f"Invalid action: {action}")
        if resource.data["launch"]["preemptible"]:
            raise errors.invalid("A preemptible instance cannot be started, stopped or rebooted.")
        machine = self._machine(resource)
        if action.endswith("RESET") and not machine.running:
            raise errors.refusal(409, "IncorrectState", "The instance is not running.")
        with self.store.call("update", resource):
            if action != "START":
                self.world.machines.stop(machine, keep_address=True)
            if not action.endswith("STOP"):
                self.world.machines.start(machine)

    def delete(self, resource: Resource) -> None:
        self.terminate(resource, keep_volume=bool(resource.inputs.get("preserveBootVolume")))

    def terminate(self, resource: Resource, *, keep_volume: bool = False) -> None:
        if machine := self.world.machines.get(resource.id):
            self.world.machines.destroy(machine, keep_disk=keep_volume)
        if keep_volume:
            self.store.add(boot_volume(resource))
        for id in resource.data["launch"]["groups"]:
            if group := self.store.get(base.GROUP, id):
                group.data["lagging"] = True
        self.store.remove(resource)
        base.remember_terminated(self.store, resource)

    def _allow_resize(self, resource: Resource, shape: str) -> None:
        now = resource.data["launch"]
        family = offerings.SHAPES[now["shape"]].family
        if now["preemptible"] or family is None or family != offerings.SHAPES[shape].family:
            raise errors.invalid(f"The instance's shape cannot be changed to {shape}.")
        for kind in ("quota", "stockout"):
            if self.world.faults.take(kind, resource.places):
                raise errors.for_fault(kind, resource)

    def _restart(self, machine: Machine, *, erase: bool = False) -> None:
        was_running = machine.running
        self.world.machines.stop(machine, keep_address=True)
        if erase:
            self.world.machines.erase_disk(machine.disk)
        if was_running:
            self.world.machines.start(machine)

    def _machine(self, resource: Resource) -> Machine:
        if machine := self.world.machines.get(resource.id):
            return machine
        raise errors.refusal(409, "IncorrectState", "The instance is being provisioned.")


class BootVolumes(OciHandler):
    """Only a volume that has outlived its instance is a resource of its own here."""

    type = base.BOOT_VOLUME

    def delete(self, resource: Resource) -> None:
        self.world.machines.erase_disk(resource.data["instance"])


def boot_volume(instance: Resource) -> Resource:
    return Resource(
        base.BOOT_VOLUME,
        instance.outputs["bootVolumeId"],
        f"{instance.name} (Boot Volume)",
        instance.location,
        instance.region,
        data={"compartment": instance.data["compartment"], "instance": instance.id},
    )
