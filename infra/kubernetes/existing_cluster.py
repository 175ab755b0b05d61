"""A cluster that the user has, reached by their kubeconfig."""

import os
from pathlib import Path
from typing import Any, Literal, Self

from ..errors import AuthError
from ..step import Scope
from ..world import World
from .api import KubernetesApi
from .cluster import Cluster


class ExistingCluster(Cluster):
    kind: Literal["own"] = "own"
    context: str = ""
    """Empty where there is no kubeconfig, on a worker that runs inside the cluster."""
    file: str = ""
    """Empty for wherever each worker keeps its kubeconfig."""

    @classmethod
    def named(cls, context: str | None, file: str | None, world: World) -> Self:
        """Pins the current context, so that a later `use-context` cannot redirect a teardown."""
        cluster = cls(context=context or "", file=file or "")
        if context or cluster._inside(world):
            return cluster
        current = next(filter(None, (c.get("current-context") for c in cluster._read(world))), None)
        if not current:
            raise AuthError("The kubeconfig has no current context. Set resources.context.")
        return cls(context=current, file=cluster.file)

    @property
    def scope(self) -> Scope:
        return self.model_dump()

    def connect(self, world: World, namespace: str | None) -> KubernetesApi:
        from kubernetes import client, config

        configuration = client.Configuration()
        try:
            if self._inside(world):
                config.load_incluster_config(configuration)
            else:
                files = os.pathsep.join(map(str, self._files(world)))
                config.load_kube_config(files, self._context(world), configuration, False)
        except config.ConfigException as error:
            raise AuthError(
                f"Could not use the context {self.context}: {error}\n"
                "`kubectl config get-contexts` lists those that this worker has."
            ) from None
        return KubernetesApi(configuration, namespace)

    def gone(self, world: World) -> bool:
        """Never proven: a silent cluster may still be there, with a load balancer that bills."""
        return False

    def provider_arguments(self, world: World) -> dict[str, Any]:
        if self._inside(world):
            return {}
        context = self._context(world)
        # The provider takes one file, where kubectl takes a list.
        holders = (
            file
            for file, content in zip(self._files(world), self._read(world), strict=True)
            if any(entry["name"] == context for entry in content.get("contexts") or [])
        )
        return {"kubeconfig": str(next(holders, self._files(world)[0])), "context": context}

    def _context(self, world: World) -> str | None:
        return None if world.cluster_stand_in() else self.context

    def _inside(self, world: World) -> bool:
        """Whether the worker runs in a pod, and has only that pod's credentials."""
        in_a_pod = "KUBERNETES_SERVICE_HOST" in os.environ
        return in_a_pod and not (self.context or self.file or self._files(world))

    def _files(self, world: World) -> list[Path]:
        if stand_in := world.cluster_stand_in():
            return [stand_in]
        named = self.file or os.environ.get("KUBECONFIG") or "~/.kube/config"
        files = (Path(part).expanduser() for part in named.split(os.pathsep) if part)
        return [file for file in files if file.is_file()]

    def _read(self, world: World) -> list[dict[str, Any]]:
        if not (files := self._files(world)):
            raise AuthError("There is no kubeconfig. Set resources.kubeconfig, or KUBECONFIG.")
        return [_parsed(file) for file in files]


def _parsed(file: Path) -> dict[str, Any]:
    import yaml

    try:
        content = yaml.safe_load(file.read_bytes()) or {}
    except yaml.YAMLError as error:
        # The parser's own message may quote a credential.
        mark = getattr(error, "problem_mark", None)
        where = f"{file}:{mark.line + 1}" if mark else file
        raise AuthError(f"The kubeconfig is not valid YAML at {where}. Fix it.") from None
    if not isinstance(content, dict):
        raise AuthError(f"{file} is not a kubeconfig. Check resources.kubeconfig and KUBECONFIG.")
    return content
