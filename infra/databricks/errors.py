"""What Databricks says when it refuses, and the remedy for each."""

from ..errors import (
    AuthError,
    CapacityError,
    CloudError,
    ConflictError,
    InvalidError,
    QuotaError,
    Rule,
    TransientError,
)

SIGN_IN = "Set DATABRICKS_HOST and a credential such as DATABRICKS_TOKEN, or name a profile."


def _each(error: type[CloudError], *phrases: str, fix: str = "") -> tuple[Rule, ...]:
    # An entry is one node type in one workspace, so no refusal says anything about another entry.
    return tuple(Rule(phrase, error, "entry", fix) for phrase in phrases)


RULES = (
    *_each(
        InvalidError,
        "does not have any associated worker environments",
        fix="This workspace is serverless only, and has no pools or clusters. Use a classic one.",
    ),
    *_each(
        CapacityError,
        "AWS_INSUFFICIENT_INSTANCE_CAPACITY_FAILURE",
        "InsufficientInstanceCapacity",
        "GCP_INSUFFICIENT_CAPACITY",
        "ZONE_RESOURCE_POOL_EXHAUSTED",
        "CLOUD_PROVIDER_RESOURCE_STOCKOUT",
        "SkuNotAvailable",
        "AllocationFailed",
        "INTERNAL_CAPACITY_FAILURE",
        "AWS_UNSUPPORTED_FAILURE",
        "SPOT_INSTANCE_TERMINATION",
    ),
    *_each(
        QuotaError,
        "INSTANCE_POOL_MAX_CAPACITY",
        fix="This is the pool's own limit. Raise pool.max_capacity.",
    ),
    *_each(
        QuotaError,
        "AZURE_QUOTA_EXCEEDED_EXCEPTION",
        "GCP_QUOTA_EXCEEDED",
        "GCP_RESOURCE_QUOTA_EXCEEDED",
        "AWS_RESOURCE_QUOTA_EXCEEDED",
        "AWS_MAX_SPOT_INSTANCE_COUNT_EXCEEDED_FAILURE",
        "VcpuLimitExceeded",
        fix="Raise this quota in the cloud account behind the workspace.",
    ),
    *_each(
        QuotaError,
        "AWS_INSUFFICIENT_FREE_ADDRESSES_IN_SUBNET_FAILURE",
        "GCP_IP_SPACE_EXHAUSTED",
        "SUBNET_EXHAUSTED_FAILURE",
        "IP_EXHAUSTION_FAILURE",
        fix="The workspace's subnet has run out of addresses. Use fewer or larger nodes.",
    ),
    *_each(
        AuthError,
        "cannot configure default credentials",
        "more than one authorization method configured",
        "Invalid access token",
        "Credential was not sent",
        "UNAUTHENTICATED",
        "invalid_client",
        fix=SIGN_IN,
    ),
    *_each(
        AuthError,
        "PERMISSION_DENIED",
        "not authorized to",
        "does not have <WHAT> on ",
        "does not have permission",
        fix="docs/clouds/databricks.md lists the permissions that a run needs.",
    ),
    *_each(
        InvalidError,
        "Catalog '<NAME>' does not exist",
        "Schema '<NAME>' does not exist",
        fix="ebbtide creates only the volume. Create {NAME}, or set resources.volume.",
    ),
    # Another run made it first, or our own answer was lost. The next try finds it there.
    *_each(ConflictError, "Volume '<NAME>' already exists"),
    *_each(ConflictError, "is in unexpected state"),
    *_each(
        InvalidError,
        "_DUE_TO_MISCONFIG",
        "INVALID_PARAMETER_VALUE",
        "INVALID_ARGUMENT",
        "Validation failed for",
        "is not supported",
        "Invalid spark version",
        "conflicts with",
    ),
    *_each(
        TransientError,
        "REQUEST_LIMIT_EXCEEDED",
        "TEMPORARILY_UNAVAILABLE",
        "temporarily unavailable",
        "Too Many Requests",
        "INTERNAL_ERROR",
        "THROTTL",
        "RATE_LIMITED",
        "GCP_API_RATE_QUOTA_EXCEEDED",
        "BOOTSTRAP_TIMEOUT",
        "CONTAINER_LAUNCH_FAILURE",
        "UNEXPECTED_LAUNCH_FAILURE",
        "INSTANCE_UNREACHABLE",
        "SPARK_IMAGE_DOWNLOAD_FAILURE",
        "SERVICE_FAULT",
        "DRIVER_UNREACHABLE",
        "CLUSTER_OPERATION_TIMEOUT",
    ),
    # What is left of the cloud's failures to launch. Another node type or workspace may do better.
    *_each(
        CapacityError,
        "CLOUD_PROVIDER_LAUNCH_FAILURE",
        "CLOUD_PROVIDER_INSTANCE_NOT_LAUNCHED",
        "CLOUD_PROVIDER_SHUTDOWN",
        "AZURE_OPERATION_NOT_ALLOWED_EXCEPTION",
        "UNSUPPORTED_INSTANCE_TYPE",
        "INSTANCE_POOL_CLUSTER_FAILURE",
        "CLOUD_FAILURE",
    ),
    *_each(
        TransientError,
        # Only a wrapper: a reason that follows it has been matched above.
        "failed to reach RUNNING, got TERMINATED",
    ),
)
