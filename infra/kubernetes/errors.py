"""What the API server and Pulumi's Kubernetes provider say, and what to do about it."""

from ..errors import AuthError, ConflictError, InvalidError, Rule, TransientError

_LOG_IN = "Log in to the cluster again, and check that `kubectl get pods` works."

RULES = (
    Rule("exceeded quota", InvalidError, fix="Raise the namespace's ResourceQuota."),
    Rule("because it is being terminated", ConflictError),
    Rule("object is being deleted", ConflictError),
    Rule("The gcp auth plugin has been removed", AuthError, fix="Install gke-gcloud-auth-plugin."),
    Rule("getting credentials", AuthError, fix=_LOG_IN),
    Rule("asked for the client to provide credentials", AuthError, fix=_LOG_IN),
    Rule("Unauthorized", AuthError, fix=_LOG_IN),
    Rule(
        'cannot <VERB> resource "<RESOURCE>"',
        AuthError,
        fix="Ask for a role that may {VERB} {RESOURCE} in this namespace.",
    ),
    Rule("is invalid", InvalidError),
    Rule("denied the request", InvalidError),
    Rule(
        "Apply failed with <COUNT> conflict",
        InvalidError,
        fix="Someone else changed that field. Change it back, or set it in the spec.",
    ),
    Rule("the object has been modified", TransientError),
    Rule("etcdserver:", TransientError),
    Rule("failed calling webhook", TransientError),
    Rule("currently unable to handle the request", TransientError),
    Rule("Too many requests", TransientError),
    Rule("cluster is unreachable", TransientError),
)
