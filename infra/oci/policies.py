"""The policy statements that runs need. `doctor`, errors and the docs all come from here."""

_WORKER = "Allow group {group} to "

FOR_WORKER = tuple(
    _WORKER + grant
    for grant in (
        "manage instance-family in compartment {compartment}",
        "manage volumes in compartment {compartment}",
        "manage virtual-network-family in compartment {compartment}",
        "manage compute-management-family in compartment {compartment}",
        "manage auto-scaling-configurations in compartment {compartment}",
        "manage compute-capacity-reports in tenancy",
        "read metrics in compartment {compartment}",
        "inspect work-requests in compartment {compartment}",
        "inspect compartments in tenancy",
    )
)
POOL_TAGS = _WORKER + (
    "use tag-namespaces in tenancy where target.tag-namespace.name = 'Oracle-Tags'"
)
FOR_DOCTOR = (
    _WORKER + "read resource-availability in tenancy",
    _WORKER + "inspect policies in tenancy",
)
FOR_DEADLINE = tuple(
    "Allow dynamic-group {group}-machines to " + grant + " in compartment {compartment}"
    for grant in (
        "manage instance-family",
        "manage instance-pools",
        "manage volume-family",
        "use virtual-network-family",
    )
)


def written(statements: tuple[str, ...], compartment: str) -> str:
    """The statements on one line, for a compartment's OCID and a group named ebbtide."""
    place = {"group": "ebbtide", "compartment": f"id {compartment}"}
    return "; ".join(statement.format(**place) for statement in statements)


def deadline_fix(compartment: str) -> str:
    return (
        "Make a dynamic group ebbtide-machines that matches "
        f"instance.compartment.id = '{compartment}', and this policy: "
        f"{written(FOR_DEADLINE, compartment)}."
    )
