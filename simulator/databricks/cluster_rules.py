"""Which settings of a cluster the provider and the workspace refuse."""

from ..errors import CloudError
from ..store import Json
from .wire import invalid, snake


def check_schema(given: Json) -> None:
    """Applies the provider's checks, which come before it calls the API."""
    if not given.get("sparkVersion"):
        raise CloudError("Missing required property 'sparkVersion'")
    for field in ("nodeTypeId", "driverNodeTypeId"):
        if given.get(field) and given.get("instancePoolId"):
            raise CloudError(f'"instance_pool_id": conflicts with {snake(field)}')
    minutes = given.get("autoterminationMinutes", 60)
    if minutes and not 10 <= minutes <= 10000:
        raise CloudError("expected autotermination_minutes to be 0 or in the range (10 - 10000)")


def check_settings(given: Json) -> None:
    """Applies the API's checks that need no other resource."""
    check_size(snake(given.get("autoscale") or {"maxWorkers": 1}))
    _check_single_node(given)
    if len(given.get("idempotencyToken", "")) > 64:
        raise invalid("The idempotency token must have at most 64 characters.")
    if given.get("dataSecurityMode") == "SINGLE_USER" and not given.get("singleUserName"):
        raise invalid("single_user_name is required in SINGLE_USER mode.")
    if given.get("dataSecurityMode") == "USER_ISOLATION" and "-ml-" in given["sparkVersion"]:
        raise invalid(f"Spark version {given['sparkVersion']} is not supported in shared mode.")


def check_size(size: Json) -> None:
    if not 0 <= size.get("min_workers", 0) <= size.get("max_workers", 0) > 0:
        raise invalid("max_workers must be positive, and no less than min_workers.")


def _check_single_node(given: Json) -> None:
    conf, tags = given.get("sparkConf") or {}, given.get("customTags") or {}
    is_marked = (
        conf.get("spark.databricks.cluster.profile") == "singleNode"
        and conf.get("spark.master", "").startswith("local")
        and tags.get("ResourceClass") == "SingleNode"
    )
    if not (given.get("autoscale") or given.get("numWorkers") or is_marked):
        raise invalid("num_workers may be 0 only for single-node clusters.")
