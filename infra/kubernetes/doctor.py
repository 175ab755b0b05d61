"""`doctor` for a user's cluster: does it answer for the namespace, and allow what a job needs?"""

from ...spec.models.kubernetes import KubernetesResources
from ...spec.models.train import TrainSpec
from ..cloud import CheckResult
from ..errors import CloudError
from ..request import Workload
from ..world import World
from . import roles
from .api import DEPLOYMENT, SERVICE, KubernetesApi
from .existing_cluster import ExistingCluster


def diagnose(
    world: World, resources: KubernetesResources | None, spec: Workload | None
) -> list[CheckResult]:
    entry = resources or KubernetesResources()
    kind = DEPLOYMENT if spec and spec.kind == "serve" else SERVICE
    try:
        cluster = ExistingCluster.named(entry.context, entry.kubeconfig, world)
        api = cluster.connect(world, entry.namespace)
        role = [_check_role(api, spec)] if isinstance(spec, TrainSpec) else []
        if not role:
            api.find(kind)
    except CloudError as error:
        return [CheckResult("Kubernetes", False, str(error), f"Check `kubectl get {kind.plural}`.")]
    return [
        CheckResult("Kubernetes", True, f"{cluster.context} answers for {entry.namespace}"),
        *role,
    ]


def _check_role(api: KubernetesApi, spec: TrainSpec) -> CheckResult:
    rules = [
        *roles.FOR_JOBS,
        *([roles.FOR_LOGIN] if spec.container and spec.container.login else []),
    ]
    lacking = [
        f"{verb} {rule.resource}"
        for rule in rules
        for verb in rule.verbs
        if not api.may(verb, rule.group, rule.resource)
    ]
    if lacking:
        fix = "Bind the Role of docs/clouds/kubernetes.md in that namespace."
        return CheckResult("Kubernetes role", False, f"may not {', '.join(lacking)}", fix)
    return CheckResult("Kubernetes role", True, "allows all that a job needs")
