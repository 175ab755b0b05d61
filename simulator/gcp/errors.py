"""Google's refusals. The provider prints an operation's message without its code."""

from typing import Any

from ..errors import CloudError
from ..web import Response

_STATUS_NAMES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ALREADY_EXISTS",
    503: "UNAVAILABLE",
}


class GoogleError(CloudError):
    """`message` is what the provider prints, `text` what the API itself says."""

    def __init__(self, text: str, status: int, reason: str, in_operation: bool = False) -> None:
        wrapped = f"googleapi: Error {status}: {text}, {reason}"
        waited = f"Error waiting for operation to complete: {text}"
        super().__init__(waited if in_operation else wrapped, status, reason)
        self.text = text


def text_of(error: CloudError) -> str:
    return error.text if isinstance(error, GoogleError) else error.message


def response(error: CloudError) -> Response:
    """Returns the error as Google's REST APIs send it."""
    text = text_of(error)
    body = {
        "code": error.status,
        "message": text,
        "errors": [{"message": text, "domain": "global", "reason": error.code}],
        "status": _STATUS_NAMES.get(error.status, "UNKNOWN"),
    }
    return Response({"error": body}, error.status)


def invalid(field: str, value: Any, why: str) -> GoogleError:
    return GoogleError(f"Invalid value for field '{field}': '{value}'. {why}", 400, "invalid")


def bad_request(text: str) -> GoogleError:
    return GoogleError(text, 400, "badRequest")


def undecided_ssd() -> GoogleError:
    return bad_request(
        "VM has a Local SSD attached but an undefined value for `discard-local-ssd`."
    )


def not_found(id: str) -> GoogleError:
    return GoogleError(f"The resource '{id}' was not found", 404, "notFound")


def already_exists(id: str) -> GoogleError:
    return GoogleError(f"The resource '{id}' already exists", 409, "alreadyExists")


def in_use(kind: str, id: str, user: str) -> GoogleError:
    text = f"The {kind} resource '{id}' is already being used by '{user}'"
    return GoogleError(text, 400, "resourceInUseByAnotherResource")


def unavailable() -> GoogleError:
    text = "Internal error. Please try again or contact Google Support."
    return GoogleError(text, 503, "backendError")


def disabled(project: str, api: str = "Compute Engine") -> GoogleError:
    text = (
        f"{api} API has not been used in project {project} before or it is disabled. "
        'Details: [{"reason": "SERVICE_DISABLED"}]'
    )
    return GoogleError(text, 403, "accessNotConfigured")


def stockout(project: str, zone: str) -> GoogleError:
    text = (
        f"The zone 'projects/{project}/zones/{zone}' does not have enough resources available to "
        "fulfill the request.  Try a different zone, or try again later."
    )
    return GoogleError(text, 503, "ZONE_RESOURCE_POOL_EXHAUSTED", in_operation=True)


def over_quota(metric: str, region: str | None, limit: float = 0.0) -> GoogleError:
    scope = f"in region {region}" if region else "globally"
    text = f"Quota '{metric}' exceeded.  Limit: {limit} {scope}."
    return GoogleError(text, 403, "QUOTA_EXCEEDED", in_operation=True)


def lost_reply(id: str) -> CloudError:
    collection = id.rpartition("/")[0]
    return CloudError(
        f'Error creating instance: Post "https://compute.googleapis.com/compute/v1/{collection}": '
        "read tcp: read: connection reset by peer"
    )
