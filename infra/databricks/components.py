"""The Pulumi components of the Databricks steps."""

from typing import Any

import pulumi
import pulumi_databricks as databricks

from ..engine.component import StepComponent
from .steps import ClusterStep, PoolStep, SecretScopeStep, VolumeStep, Workspace


class _Component(StepComponent):
    def __init__(self, name: str, workspace: Workspace) -> None:
        super().__init__(self.token, name)
        self._databricks = databricks.Provider(
            name, profile=workspace.profile, opts=pulumi.ResourceOptions(parent=self)
        )

    def _child(self, **options: Any) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self, provider=self._databricks, **options)


class PoolComponent(_Component):
    token = "ebbtide:databricks:Pool"

    def __init__(self, name: str, step: PoolStep) -> None:
        super().__init__(name, step.workspace)
        workers = self._pool(name, step, step.spot, step.min_idle, step.max_capacity)
        # Losing a spot driver would end the job, where a lost worker only slows it.
        driver = self._pool(f"{name}-driver", step, False, 0, None) if step.spot else workers
        self._finish(pool_id=workers.id, driver_pool_id=driver.id)

    def _pool(
        self, name: str, step: PoolStep, spot: bool, min_idle: int, max_capacity: int | None
    ) -> databricks.InstancePool:
        return databricks.InstancePool(
            name,
            instance_pool_name=name,
            node_type_id=step.node_type,
            min_idle_instances=min_idle,
            max_capacity=max_capacity,
            idle_instance_autotermination_minutes=step.idle_minutes,
            custom_tags=step.labels,
            **_platform_arguments(step, spot),
            # Its name must be unique in the workspace.
            opts=self._child(delete_before_replace=True),
        )


def _platform_arguments(step: PoolStep, spot: bool) -> dict[str, Any]:
    """The pool's arguments that differ by cloud. Availability is explicit: AWS assumes spot."""
    arguments: dict[str, Any] = {}
    disk_type = None
    match step.platform:
        case "aws":
            arguments["aws_attributes"] = databricks.InstancePoolAwsAttributesArgs(
                availability="SPOT" if spot else "ON_DEMAND", zone_id=step.zone
            )
            disk_type = databricks.InstancePoolDiskSpecDiskTypeArgs(
                ebs_volume_type="GENERAL_PURPOSE_SSD"
            )
        case "azure":
            arguments["azure_attributes"] = databricks.InstancePoolAzureAttributesArgs(
                availability="SPOT_AZURE" if spot else "ON_DEMAND_AZURE",
                spot_bid_max_price=-1 if spot else None,  # never evicted for price
            )
            disk_type = databricks.InstancePoolDiskSpecDiskTypeArgs(
                azure_disk_volume_type="PREMIUM_LRS"
            )
        case "gcp":
            arguments["gcp_attributes"] = databricks.InstancePoolGcpAttributesArgs(
                gcp_availability="PREEMPTIBLE_GCP" if spot else "ON_DEMAND_GCP",
                local_ssd_count=step.local_ssds,
                zone_id=step.zone,
            )
    # Only AWS has the choice. Elsewhere the provider's default is spelled out, since an adopted
    # pool may differ only in what is given, and a difference here would replace it.
    arguments["enable_elastic_disk"] = step.elastic_disk or step.platform != "aws"
    if step.disk_size:
        arguments["disk_spec"] = databricks.InstancePoolDiskSpecArgs(
            disk_count=1, disk_size=step.disk_size, disk_type=disk_type
        )
    return arguments


class ClusterComponent(_Component):
    token = "ebbtide:databricks:Cluster"

    def __init__(self, name: str, step: ClusterStep) -> None:
        super().__init__(name, step.workspace)
        cluster = databricks.Cluster(
            name,
            cluster_name=name,
            **step.settings(),
            autotermination_minutes=step.autotermination_minutes,
            # Cluster names need not be unique, so a create that is sent twice would make two.
            idempotency_token=name,
            # A provider that waits deletes a cluster that fails to start, and the reason with it.
            no_wait=True,
            opts=self._child(ignore_changes=["idempotencyToken"]),
        )
        self._finish(cluster_id=cluster.id)


class VolumeComponent(_Component):
    token = "ebbtide:databricks:Volume"

    def __init__(self, name: str, step: VolumeStep, *, create: bool) -> None:
        super().__init__(name, step.workspace)
        catalog, schema, volume = step.volume.split(".")
        if create:
            databricks.Volume(
                name,
                name=volume,
                catalog_name=catalog,
                schema_name=schema,
                volume_type="EXTERNAL" if step.location else "MANAGED",
                storage_location=step.location,
                # It holds the user's data: Pulumi may forget it, but never delete it.
                opts=self._child(retain_on_delete=True),
            )
        self._finish()


class SecretScopeComponent(_Component):
    token = "ebbtide:databricks:SecretScope"

    def __init__(self, name: str, step: SecretScopeStep) -> None:
        super().__init__(name, step.workspace)
        scope = databricks.SecretScope(name, name=name, opts=self._child())
        self._finish(scope=scope.name)
