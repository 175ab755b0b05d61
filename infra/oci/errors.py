"""OCI's refusals, as its provider words them: `STATUS-Code, message`."""

from ..errors import (
    AuthError,
    CapacityError,
    ConflictError,
    InvalidError,
    NoAnswerError,
    PartialCapacityError,
    QuotaError,
    Rule,
    TransientError,
)
from .policies import POOL_TAGS

CREDENTIALS_FIX = (
    "Run `oci setup config`, or set OCI_TENANCY_OCID, OCI_USER_OCID, OCI_FINGERPRINT and "
    "OCI_PRIVATE_KEY_PATH."
)
RAISE_LIMIT = "Ask for more under Limits, Quotas and Usage in the OCI console."
_POOL_POLICY = (
    "A pool takes this statement at the tenancy's root: "
    f"{POOL_TAGS.format(group='YOUR_GROUP')}. If that is there, the pool may need a dynamic group "
    "of its own: see docs/clouds/oci.md."
)

RULES = (
    # A 500 that no retry fixes. A resize reports it through a work request, with no status.
    Rule("Out of host capacity", CapacityError),
    # Only a pool waits for these two states. It waits, rather than fails, when it gets no hosts.
    Rule(
        "timeout while waiting for state to become 'STOPPED, RUNNING'",
        PartialCapacityError,
        fix="The pool did not get its members, most likely for lack of capacity or of a limit.",
    ),
    # A limit on machines holds for one availability domain, unless its name says otherwise.
    *(
        Rule(f"limits were exceeded<NAMES>{name}", QuotaError, "region", RAISE_LIMIT)
        for name in ("-regional-", "vcn-count", "gateway-count")
    ),
    Rule("service limits were exceeded", QuotaError, "zone", RAISE_LIMIT),
    Rule("400-LimitExceeded", QuotaError, "zone", RAISE_LIMIT),
    Rule("QuotaExceeded", QuotaError, "zone", "Have the compartment's quota policy raised."),
    Rule(
        "401-NotAuthenticated",
        AuthError,
        "account",
        "Check the API key or session, this machine's clock, and the region's subscription.",
    ),
    Rule("did not find a proper configuration", AuthError, "account", CREDENTIALS_FIX),
    Rule("shape <SHAPE> not found", CapacityError),
    Rule("service Core Instance Pool need policy", AuthError, "account", _POOL_POLICY),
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
    Rule("409-LockConflict", ConflictError),
    # A security group goes on counting the interfaces of terminated machines for a while.
    Rule("412-PreconditionFailed", ConflictError),
    # A launch that was accepted, and failed later. These come with no status.
    Rule("work request did not succeed", TransientError),
    Rule("the service reported unexpected state", TransientError),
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
