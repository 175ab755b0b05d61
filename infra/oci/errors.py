"""OCI's refusals, as its provider words them: `STATUS-Code, message`."""

from ..errors import (
    AuthError,
    CapacityError,
    ConflictError,
    InvalidError,
    NoAnswerError,
    QuotaError,
    Rule,
    TransientError,
)

CREDENTIALS_CURE = (
    "Run `oci setup config`, or set OCI_TENANCY_OCID, OCI_USER_OCID, OCI_FINGERPRINT and "
    "OCI_PRIVATE_KEY_PATH."
)
_RAISE_LIMIT = "Ask for more under Limits, Quotas and Usage in the OCI console."

RULES = (
    # A 500 that no retry mends. A resize reports it through a work request, with no status.
    Rule("Out of host capacity", CapacityError),
    # Only a pool waits for these two states. It waits, rather than fails, when it gets no hosts.
    Rule(
        "timeout while waiting for state to become 'STOPPED, RUNNING'",
        CapacityError,
        cure="The pool did not get its members, most likely for lack of capacity or of a limit.",
    ),
    Rule("400-LimitExceeded", QuotaError, "region", _RAISE_LIMIT),
    Rule("QuotaExceeded", QuotaError, "account", "Have the compartment's quota policy raised."),
    Rule(
        "401-NotAuthenticated",
        AuthError,
        "account",
        "Check the API key or session, this machine's clock, and the region's subscription.",
    ),
    Rule("did not find a proper configuration", AuthError, "account", CREDENTIALS_CURE),
    Rule("shape <SHAPE> not found", CapacityError),
    Rule(
        "404-NotAuthorizedOrNotFound",
        AuthError,
        "account",
        "OCI gives this answer for a wrong OCID and for a missing permission alike. "
        "Check the compartment and its policies.",
    ),
    Rule("403-NotAllowed", AuthError, "account"),
    Rule("403-NotAuthorized", AuthError, "account"),
    Rule("429-TooManyRequests", TransientError),
    Rule("409-IncorrectState", TransientError),
    Rule("409-Conflict", ConflictError),
    Rule("500-InternalError", TransientError),
    Rule("500-InternalServerError", TransientError),
    Rule("503-ServiceUnavailable", TransientError),
    Rule("502-BadGateway", NoAnswerError),
    Rule("504-GatewayTimeout", NoAnswerError),
    Rule("Operation Timeout", NoAnswerError),
    Rule("400-InvalidParameter", InvalidError),
    Rule("400-MissingParameter", InvalidError),
    Rule("400-CannotParseRequest", InvalidError),
    Rule("400-RelatedResourceNotAuthorizedOrNotFound", InvalidError),
)
