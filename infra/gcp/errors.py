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
_IMAGE = "Set vm_image to one that exists: Google retires the families of old images."
_CONSTRAINT = "An organisation policy forbids this. docs/clouds/gcp.md lists those that matter."

RULES = (
    Rule("does not have enough resources available to fulfill the request", CapacityError),
    Rule("is currently unavailable in the", CapacityError),
    Rule("GCE_STOCKOUT", CapacityError),
    Rule("reservation<NAME> does not have available resources", CapacityError),
    # A spot machine that was taken back during its create, and one that was taken just after.
    Rule("failed to start due to preemption", CapacityError),
    Rule("to reach desired status RUNNING: couldn't find resource", CapacityError),
    Rule(
        "Permission denied on 'locations/<PLACE>'",
        CapacityError,
        fix="{PLACE} does not exist, or is closed to this project.",
    ),
    Rule("acceleratorTypes/<TYPE>' was not found", CapacityError),
    Rule("Machine type with name <TYPE> does not exist in zone", CapacityError),
    Rule(
        "Quota '<KIND>_ALL_REGIONS' exceeded",
        QuotaError,
        "account",
        _RAISE.format(QUOTA="{KIND}_ALL_REGIONS"),
    ),
    Rule("Quota '<QUOTA>' exceeded<LIMIT> globally", QuotaError, "account", _RAISE),
    Rule(
        "Quota 'SSD_TOTAL_GB' exceeded",
        QuotaError,
        "region",
        "Boot disks count against it. Lower disk_size, or ask for more under IAM & Admin > Quotas.",
    ),
    Rule("Quota '<QUOTA>' exceeded", QuotaError, "region", _RAISE),
    Rule("Insufficient regional quota to satisfy request", QuotaError, "region"),
    Rule("Insufficient project quota to satisfy request", QuotaError, "account"),
    # The provider drops the operation's own words if the pool exists, however broken.
    Rule(
        "NodePool <POOL> was created in the error state",
        CapacityError,
        fix="Most likely it lacks capacity or quota: see `gcloud container operations list`.",
    ),
    # A rate limit, although it comes as a 403 that speaks of quota.
    Rule("Quota exceeded for quota metric <METRIC> per minute", TransientError),
    Rule("rateLimitExceeded", TransientError),
    Rule("Error 429", TransientError),
    Rule("Please wait and try again once it is done", TransientError),
    Rule("is running incompatible operation", TransientError),
    Rule("resourceNotReady", TransientError),
    # A new account takes a while to be known everywhere.
    Rule("Service account <EMAIL> does not exist", TransientError, "account"),
    Rule(
        "of type 'serviceAccount' was not found",
        TransientError,
        "account",
        "If the spec names this service_account, check its spelling.",
    ),
    Rule(
        "does not have access to service account",
        AuthError,
        "account",
        "Giving a machine an identity takes roles/iam.serviceAccountUser.",
    ),
    Rule("failed to load application credentials", AuthError, "account", _LOG_IN),
    Rule("Attempted to load application default credentials", AuthError, "account", _LOG_IN),
    Rule("default credentials were not found", AuthError, "account", _LOG_IN),
    Rule("Reauthentication is needed", AuthError, "account", _LOG_IN),
    Rule("invalid_grant", AuthError, "account", _LOG_IN),
    Rule("SERVICE_DISABLED", AuthError, "account", "Enable that API in the project."),
    Rule("Instances with guest accelerators do not support live migration", InvalidError),
    Rule("Requested disk size cannot be smaller than the image size", InvalidError),
    Rule("disk type cannot be used by", InvalidError),
    Rule("Cannot destroy cluster because deletion_protection is set to true", InvalidError),
    # The provider looks up a short name itself, and hands a path to the API unchecked.
    Rule("Could not find image or family", InvalidError, fix=_IMAGE),
    Rule("/global/images/<IMAGE>' was not found", InvalidError, fix=_IMAGE),
    Rule("referenced image resource cannot be found", InvalidError, fix=_IMAGE),
    Rule(
        "constraints/gcp.resourceLocations",
        CapacityError,
        "region",
        "An organisation policy forbids this region.",
    ),
    Rule(
        "constraints/compute.vmExternalIpAccess",
        InvalidError,
        fix="An organisation policy forbids public addresses. Set network.via: iap.",
    ),
    Rule("constraints/compute.requireShieldedVm", InvalidError, fix="Set secure_boot: true."),
    Rule("Operation denied by org policy", InvalidError, fix=_CONSTRAINT),
    Rule("Constraint constraints/<NAME> violated", InvalidError, fix=_CONSTRAINT),
    Rule("Identity Pool does not exist", TransientError),
    Rule("is already being used by", ConflictError),
    # Our names are unique, so this is a create of our own that the provider sent twice.
    Rule("Error 409<WHAT> already exists", NoAnswerError),
    # The provider lost sight of a create, which goes on.
    Rule("error while retrieving operation", NoAnswerError),
    Rule("BILLING_DISABLED", AuthError, "account", "Link the project to a billing account."),
    Rule("Error 401", AuthError, "account", _LOG_IN),
    Rule("Error 403", AuthError, "account", "`ebbtide doctor SPEC` names each missing role."),
    Rule("Error 504", NoAnswerError),
    Rule("Error 50", TransientError),
    Rule("Internal error. Please try again", TransientError),
    Rule("Error 412", InvalidError, fix=_CONSTRAINT),
    Rule("Error 400", InvalidError),
    Rule("Error 404", InvalidError),
)
