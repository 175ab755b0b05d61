"""VM instances: each one that runs is a simulated machine."""

import time
from typing import TYPE_CHECKING, Any

from ..errors import CloudError
from ..faults import COMPUTE_FAULTS
from ..machines import Machine
from ..plugin import Call, Diff, Plugin, changed_paths
from ..store import Json, Resource
from . import (
    attachments,
    base,
    errors,
    hardware,
    instance_view,
    operations,
    os_login,
    reservations,
    rules,
)
from .access import Access
from .base import LINK, ComputeHandler
from .disk import checked_disk
from .hardware import MachineType, hardware_of
from .iam import grants_on
from .policies import Policies
from .quotas import Quotas, is_public, ssd_gigabytes

if TYPE_CHECKING:
    from ..world import World


class Instance(ComputeHandler):
    type, scope, collection, kind = base.INSTANCE, "zones", "instances", "instance"
    required = ("machineType", "bootDisk", "networkInterfaces")
    takes_labels = True
    faults = COMPUTE_FAULTS
    write_only = ("allowStoppingForUpdate", "desiredStatus")
    replace_on = (
        *("name", "project", "zone", "hostname", "guestAccelerators", "metadataStartupScript"),
        *("bootDisk.source", "bootDisk.deviceName"),
        *("bootDisk.initializeParams.image", "bootDisk.initializeParams.type"),
        *("scheduling.terminationTime", "scheduling.maxRunDuration"),
        *("scheduling.provisioningModel", "scheduling.preemptible"),
        *("scheduling.onInstanceStopAction", "networkInterfaces.nicType"),
        *("scheduling.preemptionNoticeDuration", "reservationAffinity", "scratchDisks"),
    )

    def __init__(self, world: "World", plugin: Plugin) -> None:
        super().__init__(world)
        self._plugin = plugin
        self._machines = world.machines

    def check(self, call: Call) -> None:
        super().check(call)
        rules.check_schema(call.inputs)

    def diff(self, old: Json, new: Json) -> Diff:
        # The provider reads attached GPUs back, so that leaving them out asks for no change.
        if "guestAccelerators" in old:
            new = {"guestAccelerators": old["guestAccelerators"]} | new
        diff = super().diff(old, new)
        sizes = _boot_size(old), _boot_size(new)
        if None not in sizes and sizes[1] < sizes[0]:
            replaces = [*diff.replaces, "bootDisk.initializeParams.size"]
            return Diff(diff.changed, replaces, old.get("name") == new.get("name"))
        return diff

    def admit(self, resource: Resource, inputs: Json) -> None:
        data = resource.data
        data["disk"], data["diskType"] = attachments.admit_disk(self, resource, inputs["bootDisk"])
        data["hardware"] = vars(self._hardware(resource, inputs))
        data["machineType"] = inputs["machineType"]
        rules.deadline(inputs.get("scheduling", {}))
        attachments.admit_network(self, resource, inputs)
        Policies(self.world.faults).check_instance(resource, inputs)
        Access(self.world.faults).require("compute.instances.create", base.project_of(resource))
        reservations.check(self.world.faults, resource, inputs)
        self._admit_quotas(resource, inputs)
        email = inputs.get("serviceAccount", {}).get("email")
        if email in base.deleted(self.store):
            text = f"The resource '{email}' of type 'serviceAccount' was not found."
            raise errors.GoogleError(text, 400, "EXTERNAL_RESOURCE_NOT_FOUND", in_operation=True)

    def is_reserved(self, resource: Resource) -> bool:
        return reservations.named_by(resource.inputs) is not None

    def create(self, resource: Resource, call: Call) -> None:
        resource.data["deadline"] = rules.deadline(call.inputs.get("scheduling", {}))
        if parameters := call.inputs["bootDisk"].get("initializeParams"):
            self._write_disk(resource, parameters)
        kind = hardware_of(resource)
        gpu = hardware.GPUS.get(kind.gpu)
        machine = Machine(
            id=resource.id,
            name=resource.name,
            places=resource.places,
            keys=_keys(call.inputs),
            disk=resource.data["disk"],
            public=is_public(call.inputs),
            gpu_model=gpu.model if gpu else "",
            gpu_count=kind.gpu_count,
            gpu_memory=gpu.memory_mib if gpu else 0,
            has_startup_script="startup-script" in rules.metadata_of(call.inputs),
        )
        resource.data["started"] = resource.data["booted"] = time.time()
        self._machines.boot(machine, self._plugin)
        os_login.OsLogin(self.world).publish()
        if call.inputs.get("desiredStatus") == "TERMINATED":
            self.stop(resource)
        operations.record(self.store, resource, "insert")
        resource.phase = "ready"
        super().create(resource, call)

    def read(self, resource: Resource) -> Json:
        shown = self.details(resource)
        nic = shown["networkInterfaces"][0]
        access = [{"natIp": entry.get("natIP", "")} for entry in nic.get("accessConfigs", [])]
        interface = {"networkIp": nic.get("networkIP", ""), "accessConfigs": access}
        resource.outputs |= {
            "instanceId": resource.data["number"],
            "currentStatus": shown["status"],
            "networkInterfaces": [interface | {"name": "nic0", "network": nic["network"]}],
            "bootDisk": {"source": LINK + resource.data["disk"]},
            "effectiveLabels": resource.labels,
        }
        return resource.inputs | {"machineType": resource.data["machineType"]}

    def drift(self, resource: Resource, known: Json) -> Json:
        found: Json = {"desiredStatus": self.status(resource)} if known.get("desiredStatus") else {}
        if hardware_of(resource).has_local_ssd:
            found["scratchDisks"] = [{"interface": "NVME"}]
        return found

    def update(self, resource: Resource, call: Call) -> None:
        # As the provider does, this acts on what differs from Pulumi's state, not from the cloud.
        changed = {path.split(".")[0] for path in changed_paths(call.old_inputs, call.inputs)}
        machine, desired = self._machine(resource), call.inputs.get("desiredStatus")
        if "scheduling" in changed:
            self._hardware(resource, call.inputs)
        self.relabel(resource, call)
        if parameters := call.inputs["bootDisk"].get("initializeParams"):
            self._write_disk(resource, parameters)
        attachments.admit_network(self, resource, call.inputs)
        machine.keys, machine.public = _keys(call.inputs), is_public(call.inputs)
        if changed & {"machineType", "serviceAccount"}:
            self._update_stopped(resource, call, resize="machineType" in changed)
        elif "desiredStatus" in changed and desired:
            (self.start if desired == "RUNNING" else self.stop)(resource)
        self.read(resource)

    def delete(self, resource: Resource) -> None:
        if resource.inputs.get("deletionProtection"):
            raise errors.bad_request(f"Resource '{resource.id}' is protected against deletion.")
        self._remove(resource)

    def delete_missing(self, id: str) -> None:
        # Unlike for its other resources, the provider fails on a 404 here.
        raise CloudError(f"Error deleting instance: {errors.not_found(id).message}", 404)

    def start(self, resource: Resource) -> None:
        machine = self._machine(resource)
        if self._machines.is_shutting_down(machine):
            raise _not_ready(resource)
        if machine.running:
            return
        deadline = rules.deadline(resource.inputs.get("scheduling", {}))
        for kind in ("quota", "stockout"):
            if self.world.faults.take(kind, resource.places):
                raise self._plugin.refusal(kind, resource)
        resource.data |= {"deadline": deadline, "started": time.time()}
        self._machines.start(machine)

    def stop(self, resource: Resource) -> None:
        self._machines.stop(self._machine(resource))
        resource.data |= {"deadline": None, "stopped": time.time()}

    def terminate(self, resource: Resource, operation: str) -> None:
        """Shuts the instance down as the cloud does, on a preemption or at its deadline."""
        operations.record(self.store, resource, operation)
        resource.data["deadline"] = None
        action = resource.inputs.get("scheduling", {}).get("instanceTerminationAction")
        end = self._remove if action == "DELETE" else self.stop
        self._machines.shut_down(self._machine(resource), lambda: end(resource))

    def status(self, resource: Resource) -> str:
        machine = self._machines.get(resource.id)
        steady = "RUNNING" if machine and machine.running else "TERMINATED"
        if machine and self._machines.is_shutting_down(machine):
            steady = "STOPPING"
        return {"creating": "PROVISIONING", "deleting": "STOPPING"}.get(resource.phase, steady)

    def details(self, resource: Resource) -> Json:
        machine = self._machines.get(resource.id)
        return instance_view.details(resource, machine, self.status(resource))

    def _update_stopped(self, resource: Resource, call: Call, resize: bool) -> None:
        machine, desired = self._machine(resource), call.inputs.get("desiredStatus")
        restart = desired == "RUNNING" or (machine.running and desired != "TERMINATED")
        if machine.running and restart and not call.inputs.get("allowStoppingForUpdate"):
            raise CloudError(
                "Changing the machine_type or service_account on a started instance requires "
                "stopping it. To acknowledge this, please set allow_stopping_for_update = true."
            )
        if machine.running and hardware_of(resource).has_local_ssd:
            # The provider never says what is to become of the SSD.
            raise errors.undecided_ssd()
        self.stop(resource)
        if resize:
            old, new = hardware_of(resource), self._hardware(resource, call.inputs)
            if new.name != old.name:
                rules.check_resize(old, new)
            resource.data |= {"hardware": vars(new), "machineType": call.inputs["machineType"]}
            resource.inputs = resource.inputs | {"machineType": call.inputs["machineType"]}
            machine.gpu_count = new.gpu_count
            if gpu := hardware.GPUS.get(new.gpu):
                machine.gpu_model, machine.gpu_memory = gpu.model, gpu.memory_mib
        if restart:
            self.start(resource)

    def _hardware(self, resource: Resource, inputs: Json) -> MachineType:
        project, disk_type = base.project_of(resource), resource.data["diskType"]
        return rules.checked_machine(inputs, project, resource.location, disk_type)

    def _admit_quotas(self, resource: Resource, inputs: Json) -> None:
        quotas, project = Quotas(self.store, self.world.faults), base.project_of(resource)
        quotas.require(project, resource.region, "IN_USE_ADDRESSES", is_public(inputs))
        quotas.require(project, None, "CPUS_ALL_REGIONS", hardware_of(resource).cpus)
        if parameters := inputs["bootDisk"].get("initializeParams"):
            size = ssd_gigabytes(checked_disk(parameters))
            quotas.require(project, resource.region, "SSD_TOTAL_GB", size)

    def _write_disk(self, instance: Resource, parameters: Json) -> None:
        disk = Resource(base.DISK, instance.data["disk"], instance.name, instance.location)
        disk.region, disk.labels = instance.region, parameters.get("labels", {})
        disk.outputs = checked_disk(parameters)
        base.deleted(self.store).pop(disk.id, None)
        self.store.add(disk)

    def _remove(self, resource: Resource) -> None:
        keep_disk = not resource.inputs["bootDisk"].get("autoDelete", True)
        if machine := self._machines.get(resource.id):
            self._machines.destroy(machine, keep_disk)
        if not keep_disk and (disk := self.store.get(base.DISK, resource.data["disk"])):
            self.store.remove(disk)
        for grant in grants_on(self.store, resource):
            self.store.remove(grant)
        self.store.remove(resource)

    def _machine(self, resource: Resource) -> Machine:
        if machine := self._machines.get(resource.id):
            return machine
        raise _not_ready(resource)


def _not_ready(instance: Resource) -> CloudError:
    return errors.GoogleError(f"The resource '{instance.id}' is not ready", 400, "resourceNotReady")


def _boot_size(inputs: Json) -> Any:
    match inputs:
        case {"bootDisk": {"initializeParams": {"size": int(size)}}}:
            return size
    return None


def _keys(inputs: Json) -> dict[str, list[str]]:
    metadata = inputs.get("metadata", {})
    keys: dict[str, list[str]] = {}
    if not os_login.is_on(inputs):
        for line in metadata.get("ssh-keys", "").splitlines():
            user, _, key = line.partition(":")
            keys.setdefault(user, []).append(key)
    return keys
