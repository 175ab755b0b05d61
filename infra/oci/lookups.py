"""What cannot be worked out from a spec: availability domains, shapes, images and subnets."""

from collections.abc import Sequence
from typing import Any

from ..errors import CapacityError, CloudError, InvalidError
from .api import OciApi

_SYSTEM, _VERSION = "Oracle Linux", "9"


def domains(api: OciApi, wanted: Sequence[str]) -> list[str]:
    """The availability domains' full names, with the tenancy's prefix: `Uocm:PHX-AD-1`."""
    names = sorted(found.name for found in api.listing("identity", "list_availability_domains"))
    if not wanted:
        return names
    return [name for short in wanted for name in names if name.lower().endswith(short.lower())]


def shape(api: OciApi, domain: str, name: str) -> Any:
    """OCI's description of the shape, or None if this tenancy cannot have it in that domain."""
    offered = api.listing("compute", "list_shapes", availability_domain=domain)
    return next((found for found in offered if found.shape == name), None)


def is_sold_out(api: OciApi, domain: str, shape: str, ocpus: int | None) -> bool:
    """Whether OCI's capacity report shows no host for the shape. False if it gives no report."""
    asked: dict[str, Any] = {"instanceShape": shape}
    if ocpus:
        asked["instanceShapeConfig"] = {"ocpus": ocpus}
    try:
        question = {
            # OCI gives the report for the root compartment only.
            "compartmentId": compartments_to_root(api)[-1],
            "availabilityDomain": domain,
            "shapeAvailabilities": [asked],
        }
        report = api.call("compute", "create_compute_capacity_report", question)
    except CloudError:
        return False
    return any(found.availability_status != "AVAILABLE" for found in report.shape_availabilities)


def compartments_to_root(api: OciApi) -> list[str]:
    """The OCIDs of the compartment and of each one above it. The last is the tenancy's."""
    found = [api.place.compartment]
    while parent := api.call("identity", "get_compartment", found[-1]).compartment_id:
        found.append(parent)
    return found


def reserved_domain(api: OciApi, ocid: str) -> str:
    found = api.call_if_found("compute", "get_compute_capacity_reservation", ocid)
    if found is None or found.lifecycle_state not in ("ACTIVE", "UPDATING"):
        raise CapacityError(
            f"OCI shows no active reservation {ocid} in {api.place.region}.\nList its region "
            "under regions, and allow this user to use compute-capacity-reservations.",
            "region",
        )
    return found.availability_domain


def image(api: OciApi, asked: str | None, shape: str) -> str:
    """The OCID of the image of that OCID or name, or else of the newest Oracle Linux."""
    if asked and asked.startswith("ocid1."):
        return asked
    system = {"operating_system": _SYSTEM, "operating_system_version": _VERSION}
    newest_first = api.listing(
        "compute",
        "list_images",
        shape=shape,
        lifecycle_state="AVAILABLE",
        sort_by="TIMECREATED",
        sort_order="DESC",
        **({"display_name": asked} if asked else system),
    )
    for found in newest_first:
        # Only the builds so named have NVIDIA's driver.
        if asked or ("Gen2-GPU" in found.display_name) == ("GPU" in shape):
            return found.id
    where = f"for {shape} in {api.place.region}"
    if asked:
        raise InvalidError(f"OCI has no image named {asked} {where}. Give vm_image as an OCID.")
    raise CapacityError(f"OCI has no {_SYSTEM} {_VERSION} image {where}. Set vm_image.", "region")


def subnet(api: OciApi, ocid: str) -> Any:
    found = api.call_if_found("network", "get_subnet", ocid)
    if found is None:
        raise InvalidError(
            f"OCI shows no subnet {ocid} in {api.place.region}. Check network.subnet, list only "
            "the subnet's own region under regions, and allow this user to use the subnet."
        )
    return found
