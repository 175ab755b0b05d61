"""Google Cloud's refusals. The provider prints an operation's message and not its code."""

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

_RAISE = "Ask for more {QUOTA} quota under IAM & Admin > Quotas in the console."
_LOG_IN = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."

RULES = (
    Rule("does not have enough resources available to fulfill the request", CapacityError),
    Rule("is currently unavailable in the", CapacityError),
    Rule("GCE_STOCKOUT", CapacityError),
    Rule("acceleratorTypes/<TYPE>' was not found", CapacityError),
    Rule("Machine type with name <TYPE> does not exist in zone", CapacityError),
    Rule(
        "Quota '<KIND>_ALL_REGIONS' exceeded",
        QuotaError,
        "account",
        _RAISE.format(QUOTA="{KIND}_ALL_REGIONS"),
    ),
    Rule("Quota '<QUOTA>' exceeded<LIMIT> globally", QuotaError, "account", _RAISE),
    Rule("Quota '<QUOTA>' exceeded", QuotaError, "region", _RAISE),
    Rule("Insufficient regional quota to satisfy request", QuotaError, "region"),
    # A rate limit, although it comes as a 403 that speaks of quota.
    Rule("Quota exceeded for quota metric <METRIC> per minute", TransientError),
    Rule("rateLimitExceeded", TransientError),
    Rule("Error 429", TransientError),
    Rule("Please wait and try again once it is done", TransientError),
    Rule("resourceNotReady", TransientError),
    # A new account takes a while to be known everywhere.
    Rule("Service account <EMAIL> does not exist", TransientError),
    Rule("Attempted to load application default credentials", AuthError, "account", _LOG_IN),
    Rule("default credentials were not found", AuthError, "account", _LOG_IN),
    Rule("invalid_grant", AuthError, "account", _LOG_IN),
    Rule("SERVICE_DISABLED", AuthError, "account", "Enable that API in the project."),
    Rule("Instances with guest accelerators do not support live migration", InvalidError),
    Rule("Requested disk size cannot be smaller than the image size", InvalidError),
    Rule("disk type cannot be used by", InvalidError),
    Rule("Cannot destroy cluster because deletion_protection is set to true", InvalidError),
    Rule("Could not find image or family", InvalidError, cure="Set vm_image to one that exists."),
    Rule("Identity Pool does not exist", TransientError),
    Rule("is already being used by", ConflictError),
    # Our names are unique, so this is a create of our own that the provider sent twice.
    Rule("Error 409<WHAT> already exists", NoAnswerError),
    Rule("Error 401", AuthError, "account", _LOG_IN),
    Rule("Error 403", AuthError, "account", "docs/gcp.md lists the permissions needed."),
    Rule("Error 504", NoAnswerError),
    Rule("Error 50", TransientError),
    Rule("Internal error. Please try again", TransientError),
    Rule("Error 400", InvalidError),
    Rule("Error 404", InvalidError),
)
