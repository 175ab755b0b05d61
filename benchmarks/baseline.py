"""B: the flow that a user would write by hand, on stock Prefect and the stock Automation API.

It makes a network stack and a VM stack, runs no job, and destroys both.
"""

import uuid

import pulumi
import pulumi_gcp as gcp
from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from pulumi import automation

NAME = f"baseline-{uuid.uuid4().hex[:6]}"
PLACE = {"project": "lab"}


def network():
    vpc = gcp.compute.Network(NAME, name=NAME, auto_create_subnetworks=False, **PLACE)
    subnet = gcp.compute.Subnetwork(
        NAME, name=NAME, network=vpc.id, region="us-central1", ip_cidr_range="10.0.0.0/24", **PLACE
    )
    rule = {"allows": [{"protocol": "tcp", "ports": ["22"]}], "source_ranges": ["203.0.113.7/32"]}
    gcp.compute.Firewall(NAME, name=NAME, network=vpc.id, **rule, **PLACE)
    pulumi.export("subnet", subnet.id)


def machine(subnet):
    instance = gcp.compute.Instance(
        NAME,
        name=NAME,
        zone="us-central1-a",
        machine_type="g2-standard-4",
        boot_disk={
            "initialize_params": {
                "image": "ubuntu-os-cloud/ubuntu-2204-lts",
                "size": 100,
                "type": "pd-balanced",
            }
        },
        network_interfaces=[{"subnetwork": subnet, "access_configs": [{}]}],
        scheduling={"on_host_maintenance": "TERMINATE"},
        **PLACE,
    )
    pulumi.export("name", instance.name)


@task(cache_policy=NO_CACHE)
def up(name, program):
    stack = automation.create_or_select_stack(name, project_name="baseline", program=lambda: None)
    stack.workspace.program = None  # an older CLI refuses to destroy with one set
    return stack, stack.up(program=program).outputs


@task(cache_policy=NO_CACHE)
def job():
    pass


@task(cache_policy=NO_CACHE)
def destroy(stack):
    stack.destroy()
    stack.workspace.remove_stack(stack.name)


@flow
def baseline():
    first, outputs = up(f"{NAME}-network", network)
    second, _ = up(f"{NAME}-machine", lambda: machine(outputs["subnet"].value))
    job()
    destroy(second)
    destroy(first)


if __name__ == "__main__":
    baseline()
