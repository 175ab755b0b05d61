"""The Pulumi components of a job on Google Cloud."""

import hashlib
from datetime import UTC, datetime
from typing import Any

import pulumi
import pulumi_gcp as gcp

from ..engine.component import StepComponent
from . import families
from .inventory import as_description
from .startup import startup_script
from .steps import (
    FIRST_RANGE,
    USER,
    DisksStep,
    InstancesStep,
    NetworkStep,
    NewDisk,
    Reservation,
    ServiceAccountStep,
    SharedNetworkStep,
)

RESERVATION_KEY = "compute.googleapis.com/reservation-name"


class GcpComponent(StepComponent):
    def __init__(self, kind: str, name: str, project: str) -> None:
        super().__init__(f"ebbtide:gcp:{kind}", name)
        self._provider = gcp.Provider(
            name, project=project, opts=pulumi.ResourceOptions(parent=self)
        )

    def child(self, **options: Any) -> pulumi.ResourceOptions:
        # Names are fixed, so a replacement cannot exist beside what it replaces.
        return pulumi.ResourceOptions(
            parent=self, provider=self._provider, delete_before_replace=True, **options
        )

    def unlabelled(self, name: str, labels: dict[str, str]) -> dict[str, Any]:
        """Arguments of a resource that takes no labels, and whose description cannot change."""
        opts = self.child(ignore_changes=["description"])
        return {"name": name, "description": as_description(labels), "opts": opts}

    def grant_buckets(
        self, name: str, member: pulumi.Input[str], reads: list[str], writes: list[str]
    ) -> None:
        roles = dict.fromkeys(reads, "roles/storage.objectViewer")
        roles |= dict.fromkeys(writes, "roles/storage.objectUser")
        for bucket, role in roles.items():
            gcp.storage.BucketIAMMember(
                f"{name}-{hashlib.sha256(bucket.encode()).hexdigest()[:8]}",
                bucket=bucket,
                role=role,
                member=member,
                opts=self.child(),
            )

    def add_nat(
        self, name: str, region: str, network: pulumi.Input[str], labels: dict[str, str]
    ) -> "gcp.compute.RouterNat":
        """The way out for machines with no public address."""
        router = gcp.compute.Router(
            name, region=region, network=network, **self.unlabelled(name, labels)
        )
        return gcp.compute.RouterNat(
            name,
            name=name,
            region=region,
            router=router.name,
            nat_ip_allocate_option="AUTO_ONLY",
            source_subnetwork_ip_ranges_to_nat="ALL_SUBNETWORKS_ALL_IP_RANGES",
            opts=self.child(),
        )


class _VpcComponent(GcpComponent):
    def _add_vpc(self, name: str, labels: dict[str, str]) -> pulumi.Output[str]:
        common = self.unlabelled(name, labels)
        return gcp.compute.Network(name, auto_create_subnetworks=False, **common).id

    def _add_subnet(
        self, name: str, network: pulumi.Input[str], region: str, span: str, labels: dict[str, str]
    ) -> pulumi.Output[str]:
        return gcp.compute.Subnetwork(
            name,
            region=region,
            network=network,
            ip_cidr_range=span,
            private_ip_google_access=True,
            **self.unlabelled(name, labels),
        ).id


class SharedNetworkComponent(_VpcComponent):
    def __init__(self, name: str, step: SharedNetworkStep) -> None:
        super().__init__("SharedNetwork", name, step.project)
        network, subnets = self._add_vpc(name, step.labels), {}
        for region in step.regions:
            own_name, span = f"{name}-{region.name}", step.range_of(region)
            subnets[region.name] = self._add_subnet(
                own_name, network, region.name, span, step.labels
            )
            if region.has_nat:
                self.add_nat(own_name, region.name, network, step.labels)
        self._finish(network=network, subnets=subnets)


class NetworkComponent(_VpcComponent):
    def __init__(self, name: str, step: NetworkStep) -> None:
        super().__init__("Network", name, step.project)
        self.subnet: pulumi.Input[str]
        if step.own:
            network, self.subnet = step.own.network, step.own.subnet
        else:
            network = self._add_vpc(name, step.labels)
            self.subnet = self._add_subnet(name, network, step.region, FIRST_RANGE, step.labels)
            if step.private:
                self.add_nat(name, step.region, network, step.labels)
        gcp.compute.Firewall(
            f"{name}-ssh",
            network=network,
            direction="INGRESS",
            allows=[{"protocol": "tcp", "ports": ["22"]}],
            source_ranges=step.ssh_from,
            target_tags=[name],
            **self.unlabelled(f"{name}-ssh", step.labels),
        )
        if step.between_nodes:
            gcp.compute.Firewall(
                f"{name}-nodes",
                network=network,
                direction="INGRESS",
                allows=[{"protocol": protocol} for protocol in ("tcp", "udp", "icmp")],
                source_tags=[name],
                target_tags=[name],
                **self.unlabelled(f"{name}-nodes", step.labels),
            )
        self.register_outputs({"subnet": self.subnet})


class ServiceAccountComponent(GcpComponent):
    def __init__(self, name: str, step: ServiceAccountStep) -> None:
        super().__init__("Identity", name, step.project)
        account = gcp.serviceaccount.Account(
            name,
            account_id=name,
            display_name=name,
            description=as_description(step.labels),
            opts=self.child(),
        )
        member = pulumi.Output.concat("serviceAccount:", account.email)
        self.grant_buckets(name, member, step.reads, step.writes)
        if repository := step.repository:
            gcp.artifactregistry.RepositoryIamMember(
                f"{name}-images",
                project=repository.project,
                location=repository.location,
                repository=repository.name,
                role="roles/artifactregistry.reader",
                member=member,
                opts=self.child(),
            )
        self.email = account.email
        self.register_outputs({"email": self.email})


class DisksComponent(GcpComponent):
    def __init__(self, name: str, step: DisksStep) -> None:
        super().__init__("Disks", name, step.project)
        self.disks = [
            gcp.compute.Disk(
                f"{name}-{rank}",
                name=f"{name}-{rank}",
                zone=step.zone,
                image=step.image,
                size=step.size,
                type=step.type,
                labels=step.labels,
                # A family's newest image moves on, and that must never replace a disk.
                opts=self.child(ignore_changes=["image"]),
            ).id
            for rank in range(step.count)
        ]
        self.register_outputs({"disks": self.disks})


class InstancesComponent(GcpComponent):
    def __init__(self, name: str, step: InstancesStep) -> None:
        super().__init__("Machines", name, step.project)
        self.names = [self._add(f"{name}-{rank}", rank, step).name for rank in range(step.count)]
        self.register_outputs({"names": self.names})

    def _add(self, name: str, rank: int, step: InstancesStep) -> "gcp.compute.Instance":
        reserved = step.reservation
        instance = gcp.compute.Instance(
            name,
            name=name,
            zone=step.zone,
            machine_type=step.machine_type,
            boot_disk=_boot_disk(step, rank),
            network_interfaces=[_interface(step)],
            guest_accelerators=_attached_gpus(step),
            scheduling=_scheduling(step),
            service_account=_identity(step),
            metadata=_metadata(step),
            labels=step.labels,
            tags=[step.tag],
            allow_stopping_for_update=True,
            # Without this, a machine that a failed resize left stopped would stay so.
            desired_status="RUNNING" if step.kept else None,
            shielded_instance_config={"enable_secure_boot": True} if step.secure_boot else None,
            reservation_affinity=reserved and _affinity(reserved),
            resource_policies=reserved and reserved.placement_policy,
            opts=self.child(
                # GCP attaches some types' local SSDs unasked, and the provider reads them back
                # into a field whose change replaces the machine.
                ignore_changes=["scratchDisks"],
                # The provider takes a spot machine that was stopped at once for a slow one.
                custom_timeouts=pulumi.CustomTimeouts(update="10m"),
            ),
        )
        if step.deletes_itself:
            gcp.compute.InstanceIAMMember(
                name,
                instance_name=instance.name,
                zone=step.zone,
                role="roles/compute.instanceAdmin.v1",
                member=f"serviceAccount:{step.service_account}",
                opts=self.child(),
            )
        return instance


def _interface(step: InstancesStep) -> "gcp.compute.InstanceNetworkInterfaceArgs":
    public = gcp.compute.InstanceNetworkInterfaceAccessConfigArgs(network_tier="PREMIUM")
    return gcp.compute.InstanceNetworkInterfaceArgs(
        subnetwork=step.subnet,
        nic_type=families.nic_type(step.machine_type),
        access_configs=None if step.private else [public],
    )


def _attached_gpus(step: InstancesStep) -> "list[gcp.compute.InstanceGuestAcceleratorArgs] | None":
    if not step.attached_gpu:
        return None
    return [gcp.compute.InstanceGuestAcceleratorArgs(type=step.attached_gpu, count=step.gpus)]


def _identity(step: InstancesStep) -> "gcp.compute.InstanceServiceAccountArgs | None":
    if not (email := step.service_account):
        return None
    return gcp.compute.InstanceServiceAccountArgs(email=email, scopes=["cloud-platform"])


def _affinity(reservation: Reservation) -> "gcp.compute.InstanceReservationAffinityArgsDict":
    return {
        "type": "SPECIFIC_RESERVATION",
        "specific_reservation": {"key": RESERVATION_KEY, "values": [reservation.name]},
    }


def _boot_disk(step: InstancesStep, rank: int) -> "gcp.compute.InstanceBootDiskArgs":
    if not isinstance(step.boot, NewDisk):
        return gcp.compute.InstanceBootDiskArgs(source=step.boot.disks[rank], auto_delete=False)
    disk = gcp.compute.InstanceBootDiskInitializeParamsArgs(
        image=step.boot.image, size=step.boot.size, type=step.boot.type, labels=step.labels
    )
    return gcp.compute.InstanceBootDiskArgs(initialize_params=disk, auto_delete=True)


def _scheduling(step: InstancesStep) -> "gcp.compute.InstanceSchedulingArgs":
    model = "SPOT" if step.spot else "FLEX_START" if step.flex_start else "STANDARD"
    ends = step.spot or step.delete_at or step.stop_after
    action = ("STOP" if step.kept else "DELETE") if ends else None
    delete_at = datetime.fromtimestamp(step.delete_at, UTC) if step.delete_at else None
    discards = action == "STOP" and step.stop_after and families.has_local_ssd(step.machine_type)
    duration = gcp.compute.InstanceSchedulingMaxRunDurationArgs(seconds=step.stop_after or 0)
    discard = gcp.compute.InstanceSchedulingOnInstanceStopActionArgs(discard_local_ssd=True)
    notice = gcp.compute.InstanceSchedulingPreemptionNoticeDurationArgs(
        seconds=step.preemption_notice
    )
    migrates = model == "STANDARD" and not step.has_gpus and families.can_migrate(step.machine_type)
    return gcp.compute.InstanceSchedulingArgs(
        # E2 refuses TERMINATE unless it is spot.
        on_host_maintenance="MIGRATE" if migrates else "TERMINATE",
        provisioning_model=model,
        preemptible=step.spot,
        automatic_restart=False,
        instance_termination_action=action,
        termination_time=delete_at.strftime("%Y-%m-%dT%H:%M:%SZ") if delete_at else None,
        max_run_duration=duration if step.stop_after else None,
        on_instance_stop_action=discard if discards else None,
        preemption_notice_duration=notice if step.preemption_notice else None,
    )


def _metadata(step: InstancesStep) -> dict[str, str]:
    metadata = {
        "enable-oslogin": "TRUE" if step.os_login else "FALSE",
        "block-project-ssh-keys": "TRUE",
        # The guest agent publishes the host keys there.
        "enable-guest-attributes": "TRUE",
    }
    if not step.os_login:
        metadata["ssh-keys"] = f"{USER}:{step.public_key} {USER}"
    if step.has_gpus:
        metadata["install-nvidia-driver"] = "True"
    script = startup_script(
        step.startup_script,
        has_gpus=step.has_gpus,
        attached_gpu=step.attached_gpu,
        os_login=step.os_login,
        revision=step.startup_revision,
    )
    return metadata | {"startup-script": script}
