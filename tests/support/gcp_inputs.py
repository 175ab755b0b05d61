"""Inputs that Compute Engine accepts, for tests of the simulator to vary."""

IMAGE = (
    "projects/deeplearning-platform-release/global/images/family/"
    "common-cu129-ubuntu-2204-nvidia-580"
)
SPOT = {
    "onHostMaintenance": "TERMINATE",
    "provisioningModel": "SPOT",
    "preemptible": True,
    "automaticRestart": False,
    "instanceTerminationAction": "DELETE",
}


def boot_disk(**changes):
    return {"initializeParams": {"image": IMAGE, "size": 100, "type": "pd-balanced"} | changes}


def vm_inputs(**changes):
    return {
        "name": "vm-0",
        "zone": "us-central1-a",
        "machineType": "g2-standard-4",
        "bootDisk": boot_disk(),
        "networkInterfaces": [{"subnetwork": "subnet", "accessConfigs": [{}]}],
        "scheduling": {"onHostMaintenance": "TERMINATE"},
    } | changes
