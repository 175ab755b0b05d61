"""A change to each field of each GCP, GKE and OCI step."""

from dataclasses import dataclass

from ebbtide.infra.gcp import steps as gcp
from ebbtide.infra.gke import steps as gke
from ebbtide.infra.oci import steps as oci
from ebbtide.tests.support.oci import COMPARTMENT, DOMAINS, PUBLIC_KEY, REGION, machine

# Why ebbtide makes a new resource where the provider's plan would not.
MOVED = "the provider's own settings change, and with them where it is"
OTHER_RESOURCES = "other resources take the place of these"
THROWAWAY = "a throwaway machine is never changed"
AT_BOOT = "a machine reads it only as it first boots"
NEW_MACHINE = "a new machine on the same disk costs no more than a restart"
REFUSED_LATER = "the provider accepts the plan, and the cloud refuses it"
KEEPS_GPUS = "the provider takes no GPUs in its inputs to mean those that are there"
CANARY = "a canary tries new nodes before the old ones go"
IGNORED = "the component ignores it, so that only a new step can change it"


@dataclass(eq=False)
class Case:
    old: object
    changes: dict
    reason: str | None = None

    @property
    def paths(self):
        return list(self.changes)

    @property
    def new(self):
        return changed(self.old, self.changes)

    @property
    def claim(self):
        return self.new.change_from(self.old)

    def __str__(self):
        return f"{self.old.kind} {self.changes} ({self.claim.name})"


def changed(step, changes):
    fields = step.model_dump()
    for path, value in changes.items():
        head, _, rest = path.partition(".")
        fields[head] = fields[head] | {rest: value} if rest else value
    return type(step).model_validate(fields)


def cases(step, *changes):
    """Each change is a dict of dotted paths, or that and a reason."""
    return [Case(step, *(each if isinstance(each, tuple) else (each,))) for each in changes]


PROJECT = {"project": "lab", "labels": {"team": "a"}}
RELABEL, OTHER_PROJECT = {"labels": {"team": "b"}}, ({"project": "other"}, MOVED)
ACCOUNT = "machines@lab.iam.gserviceaccount.com"
SUBNET = "projects/lab/regions/us-central1/subnetworks/"
NETWORK = "projects/lab/global/networks/"
IMAGE = "projects/debian-cloud/global/images/family/debian-"
DISK = "projects/lab/zones/us-central1-a/disks/"

KEPT_VM = gcp.InstancesStep(
    **PROJECT,
    zone="us-central1-a",
    count=1,
    machine_type="n1-standard-8",
    gpus=1,
    has_gpus=True,
    attached_gpu="nvidia-tesla-t4",
    spot=False,
    boot={"disks": [DISK + "a", DISK + "b"]},
    subnet=SUBNET + "a",
    tag="a",
    private=False,
    public_key=PUBLIC_KEY,
    service_account=None,
    startup_script=None,
    delete_at=None,
    stop_after=7200,
)
NEW_DISK = {"image": IMAGE + "12", "size": 100, "type": "pd-balanced"}
THROWAWAY_VM = changed(KEPT_VM, {"boot": NEW_DISK, "stop_after": None, "delete_at": 2e9})

CENTRAL, EAST = (gcp.Region(name=name, has_nat=False) for name in ("us-central1", "us-east4"))

GCP = [
    *cases(
        gcp.SharedNetworkStep(**PROJECT, regions=[CENTRAL]),
        *(RELABEL, {"regions": [CENTRAL, EAST]}),
        {"regions": [changed(CENTRAL, {"has_nat": True})]},
    ),
    *cases(
        gcp.NetworkStep(
            **PROJECT,
            region="us-central1",
            ssh_from=["192.0.2.1/32"],
            private=False,
            between_nodes=False,
            own=None,
        ),
        *(RELABEL, OTHER_PROJECT, {"region": "us-east4"}, {"ssh_from": ["35.235.240.0/20"]}),
        *({"private": True}, {"between_nodes": True}),
        ({"own": {"subnet": SUBNET + "b", "network": NETWORK + "b"}}, OTHER_RESOURCES),
    ),
    *cases(
        gcp.ServiceAccountStep(**PROJECT, reads=["corpus"], writes=["results"]),
        *(RELABEL, OTHER_PROJECT, {"reads": ["other"]}, {"writes": ["corpus"]}),
        {"repository": gcp.Repository(project="lab", location="us", name="images")},
    ),
    *cases(
        gcp.DisksStep(**PROJECT, zone="us-central1-a", count=1, **NEW_DISK),
        *(RELABEL, OTHER_PROJECT, {"zone": "us-central1-b"}, {"count": 2}),
        *(({"image": IMAGE + "13"}, IGNORED), {"size": 200}, {"size": 50}, {"type": "pd-ssd"}),
    ),
    *cases(
        KEPT_VM,
        *(RELABEL, OTHER_PROJECT, {"zone": "us-central1-b"}, {"count": 2}),
        *({"machine_type": "n1-standard-16"}, {"service_account": ACCOUNT}),
        *({"gpus": 2}, {"attached_gpu": "nvidia-tesla-v100"}, {"spot": True}),
        ({"machine_type": "n2-standard-8", "has_gpus": False, "attached_gpu": None}, KEEPS_GPUS),
        *({"boot": {"disks": [DISK + "c"]}}, {"stop_after": 9000}, {"flex_start": True}),
        *({"reservation": {"name": "held"}}, ({"subnet": SUBNET + "b"}, NEW_MACHINE)),
        *(({"tag": "b"}, NEW_MACHINE), ({"private": True}, NEW_MACHINE)),
        *(({"secure_boot": True}, NEW_MACHINE), ({"os_login": True}, NEW_MACHINE)),
        ({"public_key": PUBLIC_KEY.replace("A", "B")}, NEW_MACHINE),
        *(({"startup_script": "true"}, AT_BOOT), ({"startup_revision": 1}, AT_BOOT)),
        {"spot": True, "preemption_notice": 120},
    ),
    *cases(
        THROWAWAY_VM,
        *({"delete_at": 2e9 + 60}, {"boot.image": IMAGE + "13"}, {"boot.type": "pd-ssd"}),
        *((RELABEL, THROWAWAY), ({"boot.size": 200}, THROWAWAY)),
        ({"service_account": ACCOUNT, "deletes_itself": True}, THROWAWAY),
    ),
]

CLUSTER = {"project": "lab", "location": "us-central1", "name": "cluster"}
POOL = {"machine_type": "n1-standard-8", "spot": False, "disk_size": 100}
POOL |= {"zones": ["us-central1-a"], "gpu_type": "nvidia-tesla-t4", "gpus": 1}
OTHER_CLUSTER = {"project": "other", "cluster.project": "other", "cluster.name": "other"}

GKE = [
    *cases(
        gke.NetworkStep(**PROJECT, region="us-central1"),
        *(RELABEL, OTHER_PROJECT, {"region": "us-east4"}),
    ),
    *cases(
        gke.ClusterStep(
            **PROJECT,
            location="us-central1",
            subnet={"network": NETWORK + "a", "subnet": SUBNET + "a"},
            limits={},
        ),
        *(RELABEL, OTHER_PROJECT, {"location": "us-east4"}, {"subnet.subnet": SUBNET + "b"}),
        *({"subnet.pod_range": "pods"}, {"limits": {"cpu": 40, "memory": 160}}),
        {"limits": {"cpu": 40, "memory": 160}, "service_account": ACCOUNT, "secure_boot": True},
    ),
    *cases(
        gke.JobPoolsStep(**PROJECT, cluster=CLUSTER, pool=POOL, min=0, max=1),
        *(RELABEL, OTHER_CLUSTER, {"min": 1}, {"max": 2}, {"pool.spot": True}),
    ),
    *cases(
        gke.GrantsStep(**PROJECT, namespace="a", account="a", reads=["corpus"], writes=["results"]),
        *(RELABEL, {"project": "other"}, {"namespace": "b"}, {"account": "b"}),
        *({"reads": ["other"]}, {"writes": ["corpus"]}),
    ),
    *cases(
        gke.NodePoolsStep(**PROJECT, cluster=CLUSTER, pool=POOL, min=1, max=3),
        *(RELABEL, OTHER_CLUSTER),
        *({"min": 2}, {"max": 5}, {"pool.spot": True}, {"pool.gpus": 2}),
        *({"pool.service_account": ACCOUNT}, {"pool.reservation": "held"}),
        *(({"pool.machine_type": "n1-standard-16"}, CANARY), ({"pool.disk_size": 200}, CANARY)),
        *(({"pool.zones": ["us-central1-b"]}, CANARY), {"pool.secure_boot": True}),
    ),
    *cases(
        gke.BucketStep(**PROJECT, region="us-central1", namespace="a", account="a"),
        *(RELABEL, {"project": "other"}, {"region": "us-east4"}),
        *({"namespace": "b"}, {"account": "b"}),
    ),
]

PLACE = {"place": {"compartment": COMPARTMENT, "region": REGION}, "tags": {"team": "a"}}
RETAG = ({"tags": {"team": "b"}}, {"defined_tags": {"Ops.Team": "b"}})
OTHER_REGION = ({"place.region": "us-phoenix-1"}, MOVED)
ATTACHMENT = {"subnet": "ocid1.subnet.oc1..a"}
FLEXIBLE = machine(shape="VM.Standard.E4.Flex", ocpus=4, memory=32)
POLICY = {"min": 1, "max": 3, "metric": "cpu", "scale_out_above": 75, "scale_in_below": 25}
OWN_SUBNET = {"id": "ocid1.subnet.oc1..a", "vcn": "ocid1.vcn.oc1..a"}
VCN = oci.NetworkStep(**PLACE, ssh_from=["192.0.2.1/32"])

OCI = [
    *cases(
        oci.SharedNetworkStep(**PLACE, subnets=["public"]),
        *RETAG,
        {"subnets": ["private", "public"]},
    ),
    *cases(
        VCN,
        *(*RETAG, OTHER_REGION, {"ssh_from": ["192.0.2.2/32"]}, {"private": True}),
        *(({"subnet": OWN_SUBNET}, OTHER_RESOURCES), ({"pooled": True}, OTHER_RESOURCES)),
    ),
    *cases(
        changed(VCN, {"subnet": OWN_SUBNET}),
        *({"ssh_from": ["192.0.2.2/32"]}, {"subnet.vcn": "ocid1.vcn.oc1..b"}),
    ),
    *cases(
        oci.InstancesStep(
            **PLACE, domain=DOMAINS[0], attachment=ATTACHMENT, machine=FLEXIBLE, lives=[0]
        ),
        *(*RETAG, OTHER_REGION, {"domain": DOMAINS[1]}, {"lives": [0, 0]}),
        *({"attachment.subnet": "ocid1.subnet.oc1..b"}, {"machine.preemptible": True}),
        *({"machine.ocpus": 8}, {"machine.memory": 64}, {"machine.disk_size": 200}),
        {"machine.shape": "VM.Standard3.Flex"},
        ({"machine.shape": "VM.Standard.A1.Flex"}, REFUSED_LATER),
        ({"machine.disk_size": 50}, REFUSED_LATER),
        ({"machine.image": "ocid1.image.oc1..other"}, AT_BOOT),
        ({"machine.public_ip": False}, AT_BOOT),
        ({"machine.reservation": "ocid1.capacityreservation.oc1..a"}, AT_BOOT),
        *(({"machine.startup_script": "true"}, IGNORED), ({"machine.deadline": 2000}, IGNORED)),
    ),
    *cases(
        oci.InstanceConfigStep(**PLACE, attachment=ATTACHMENT, machine=FLEXIBLE),
        *(OTHER_REGION, *((each, IGNORED) for each in RETAG), ({"machine.ocpus": 8}, IGNORED)),
        ({"attachment.subnet": "ocid1.subnet.oc1..b"}, IGNORED),
    ),
    *cases(
        oci.PoolStep(
            **PLACE,
            domain=DOMAINS[0],
            subnet="ocid1.subnet.oc1..a",
            configuration="ocid1.instanceconfiguration.oc1..a",
            size=1,
            member_size=FLEXIBLE.size,
        ),
        *(*RETAG, OTHER_REGION, {"configuration": "ocid1.instanceconfiguration.oc1..b"}),
        *({"size": 2}, ({"domain": DOMAINS[1]}, AT_BOOT), ({"member_size": ("b", 1, 1)}, AT_BOOT)),
        ({"subnet": "ocid1.subnet.oc1..b"}, AT_BOOT),
    ),
    *cases(
        oci.AutoscalerStep(
            **PLACE, pool="ocid1.instancepool.oc1..a", policy=POLICY | {"step": 1}, cooldown=300
        ),
        *(*RETAG, {"cooldown": 600}, ({"policy.max": 5}, IGNORED)),
        {"place.region": "us-phoenix-1", "pool": "ocid1.instancepool.oc1..b"},
    ),
]

CHANGES = [*GCP, *GKE, *OCI]
