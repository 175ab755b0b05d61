"""Clusters and node pools, with what GKE and its provider refuse."""

import re
from typing import TYPE_CHECKING

from ..errors import CloudError
from ..faults import COMPUTE_FAULTS
from ..gcp import base, errors, hardware
from ..gcp.policies import Policies
from ..kubernetes.cluster import real_cluster
from ..kubernetes.plugin import erase, objects
from ..plugin import Call, Handler
from ..store import Json, Resource
from . import controllers, groups
from .names import CLUSTER, POOL
from .proxy import Endpoints

if TYPE_CHECKING:
    from ..world import World


class Cluster(Handler):
    type = CLUSTER
    faults = tuple(kind for kind in COMPUTE_FAULTS if kind not in ("stockout", "quota"))
    write_only = ("removeDefaultNodePool", "deletionProtection")
    replace_on = (
        *("name", "project", "location", "network", "subnetwork", "networkingMode"),
        *("initialNodeCount", "nodeConfig.machineType", "nodeConfig.diskSizeGb"),
        "ipAllocationPolicy.clusterSecondaryRangeName",
    )

    def __init__(self, world: "World", endpoints: Endpoints) -> None:
        super().__init__(world)
        self._endpoints = endpoints

    def check(self, call: Call) -> None:
        base.require(call.inputs, "name", "location")
        limits = call.inputs.get("clusterAutoscaling", {})
        named = {limit["resourceType"] for limit in limits.get("resourceLimits", [])}
        if limits.get("enabled") and not {"cpu", "memory"} <= named:
            raise errors.bad_request("Resource limits for cpu and memory must be specified.")

    def identify(self, call: Call) -> Resource:
        inputs, project = call.inputs, base.setting(call, "project")
        location, region = inputs["location"], _region(inputs["location"])
        id = f"projects/{project}/locations/{location}/clusters/{inputs['name']}"
        uses = [
            base.resolve(inputs.get(field, "default"), f"{field}s", project, region, "")
            for field in ("network", "subnetwork")
        ]
        labels = inputs.get("resourceLabels", {})
        return Resource(CLUSTER, id, inputs["name"], location, region, labels, data={"uses": uses})

    def validate(self, resource: Resource, call: Call) -> None:
        _check_name("cluster", resource.name)
        base.check_labels(resource.labels)
        if resource.location != resource.region:
            hardware.check_zone(resource.location)
        if self.store.get(CLUSTER, resource.id):
            raise _already_exists(resource.id)
        for used in resource.data["uses"]:
            if used in base.deleted(self.store):
                raise errors.not_found(used)
        shared = not resource.data["uses"][1].startswith(f"projects/{base.project_of(resource)}/")
        pod_range = call.inputs.get("ipAllocationPolicy", {}).get("clusterSecondaryRangeName")
        if shared and not pod_range:
            raise errors.bad_request("A cluster in a Shared VPC must name its pods' range.")
        if not call.inputs.get("initialNodeCount") and not call.inputs.get("nodePools"):
            raise errors.bad_request("Cluster.initial_node_count must be greater than zero.")
        identities = f"{base.project_of(resource)}.svc.id.goog"
        asked = call.inputs.get("workloadIdentityConfig", {}).get("workloadPool")
        if asked not in (None, identities):
            raise errors.bad_request(
                f"Currently, the only supported workload pool is {identities}."
            )

    def create(self, resource: Resource, call: Call) -> None:
        with self.world.unlocked():
            real_cluster(self.world.home).get("/version")
        self.listen(resource)

    def listen(self, resource: Resource) -> None:
        port = self._endpoints.open(resource.name, resource.data.get("port", 0))
        resource.data["port"] = port
        resource.outputs = {
            "endpoint": f"127.0.0.1:{port}",
            "masterAuth": {"clusterCaCertificate": self._endpoints.authority},
        }

    def update(self, resource: Resource, call: Call) -> None:
        base.check_labels(call.inputs.get("resourceLabels", {}))
        resource.labels = call.inputs.get("resourceLabels", {})

    def delete(self, resource: Resource) -> None:
        if resource.inputs.get("deletionProtection", True):
            raise CloudError("Cannot destroy cluster because deletion_protection is set to true.")
        self._endpoints.close(resource.name)
        erase(self.world, objects(self.store, resource.id))
        for pool in self.pools(resource):
            self.store.remove(pool)

    def pools(self, cluster: Resource) -> list[Resource]:
        return [pool for pool in self.store.all(POOL) if pool.data["cluster"] == cluster.id]

    def view(self, cluster: Resource) -> Json:
        status = {"creating": "PROVISIONING", "deleting": "STOPPING"}.get(cluster.phase, "RUNNING")
        shown = {
            "name": cluster.name,
            "location": cluster.location,
            "status": status,
            "resourceLabels": cluster.labels,
            "nodePools": [{"name": pool.name} for pool in self.pools(cluster)],
        }
        return {key: value for key, value in (shown | cluster.outputs).items() if value}


class NodePool(Handler):
    type = POOL
    faults = COMPUTE_FAULTS
    replace_on = (
        *("name", "project", "location", "cluster", "initialNodeCount"),
        *("nodeConfig.spot", "nodeConfig.guestAccelerators", "nodeConfig.serviceAccount"),
        *("nodeConfig.reservationAffinity", "nodeConfig.ephemeralStorageLocalSsdConfig"),
        "nodeConfig.shieldedInstanceConfig",
    )

    def is_reserved(self, resource: Resource) -> bool:
        return "reservationAffinity" in resource.inputs.get("nodeConfig", {})

    def delete(self, resource: Resource) -> None:
        drains = resource.inputs.get("nodeDrainConfigs") or [{}]
        if not drains[0].get("respectPdbDuringNodePoolDeletion") or self._binds_pods(resource):
            controllers.evict(self.world, resource)

    def _binds_pods(self, pool: Resource) -> bool:
        """Whether pods can run only here, so that no gentle drain could move them."""
        deployments = (found.inputs.get("spec", {}) for found in objects(self.store))
        pods = (spec.get("template", {}).get("spec", {}) for spec in deployments)
        return any(pool.name in pod.get("nodeSelector", {}).values() for pod in pods)

    def check(self, call: Call) -> None:
        base.require(call.inputs, "name", "cluster", "location")
        scaling = call.inputs.get("autoscaling", {})
        in_all = {"totalMinNodeCount", "totalMaxNodeCount"} & set(scaling)
        if in_all and {"minNodeCount", "maxNodeCount"} & set(scaling):
            raise CloudError("Conflicting configuration arguments: total and per-zone node counts")

    def identify(self, call: Call) -> Resource:
        inputs = call.inputs
        folder = f"projects/{base.setting(call, 'project')}/locations/{inputs['location']}"
        cluster = f"{folder}/clusters/{inputs['cluster'].rpartition('/')[2]}"
        name, location = inputs["name"], inputs["location"]
        id = f"{cluster}/nodePools/{name}"
        return Resource(POOL, id, name, location, _region(location), data={"cluster": cluster})

    def validate(self, resource: Resource, call: Call) -> None:
        _check_name("node_pool", resource.name)
        if self.store.get(POOL, resource.id):
            raise _already_exists(resource.id)
        self.update(resource, call)

    def update(self, resource: Resource, call: Call) -> None:
        if not (cluster := self.store.get(CLUSTER, resource.data["cluster"])):
            raise not_found(resource.data["cluster"])
        scaling, node = call.inputs.get("autoscaling", {}), call.inputs.get("nodeConfig", {})
        if scaling.get("totalMinNodeCount", 0) > scaling.get("totalMaxNodeCount", 0):
            raise errors.bad_request("total_max_node_count must be at least total_min_node_count.")
        metadata = node.get("workloadMetadataConfig", {}).get("mode")
        if metadata == "GKE_METADATA" and not cluster.inputs.get("workloadIdentityConfig"):
            raise errors.bad_request("GKE_METADATA needs Workload Identity on the cluster.")
        upgrades = call.inputs.get("management", {}).get("autoUpgrade", True)
        if cluster.inputs.get("releaseChannel") and not upgrades:
            raise errors.bad_request("Auto_upgrade cannot be false when a release channel is set.")
        for zone in groups.zones_of(resource, call.inputs):
            if hardware.region_of(zone) != resource.region:
                raise errors.bad_request(f"Zone {zone} is not in the region {resource.region}.")
            _check_node(node, zone)
        if not node.get("shieldedInstanceConfig", {}).get("enableSecureBoot"):
            Policies(self.world.faults).refuse(
                "compute.requireShieldedVm", base.project_of(cluster)
            )


def not_found(id: str) -> CloudError:
    return errors.GoogleError(f"Not found: {id}.", 404, "notFound")


def _already_exists(id: str) -> CloudError:
    return errors.GoogleError(f"Already exists: {id}.", 409, "alreadyExists")


def _check_node(node: Json, zone: str) -> None:
    name = node.get("machineType", "e2-medium")
    if not (machine := hardware.machine_type(name, zone)):
        raise errors.bad_request(f"Machine type with name {name} does not exist in zone {zone}.")
    disk = node.get("diskType", "pd-balanced")
    if machine.boot_disks and disk not in machine.boot_disks:
        raise errors.bad_request(f"{disk} disk type cannot be used by {name} machine type.")
    if node.get("diskSizeGb", 100) < 12:
        raise errors.bad_request("Disk size must be at least 12 GB.")
    for card in node.get("guestAccelerators", []):
        built_in = (card["type"], card["count"]) == (machine.gpu, machine.gpu_count)
        counts = hardware.N1_LIMITS.get(card["type"], ())
        attachable = machine.is_a("n1") and card["count"] in counts
        if not hardware.offers(zone, card["type"]):
            raise errors.not_found(f"zones/{zone}/acceleratorTypes/{card['type']}")
        if not (built_in or attachable):
            raise errors.bad_request(f"[{name}, {card['type']}] features are not compatible.")


def _check_name(field: str, name: str) -> None:
    if not re.fullmatch(r"[a-z](?:[-a-z0-9]{0,38}[a-z0-9])?", name):
        raise errors.bad_request(
            f"Invalid value for {field}.name: {name}. It must be at most 40 lowercase letters, "
            "numbers and hyphens, start with a letter and end with a letter or a number."
        )


def _region(location: str) -> str:
    return location if location[-1].isdigit() else hardware.region_of(location)
