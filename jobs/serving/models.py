"""Puts the spec's model where pods on any node can load it, now and later."""

from collections.abc import Collection, Mapping
from typing import TypeVar

from ...infra.gke.steps import BucketStep
from ...infra.gke.storage import Storage, Stored
from ...infra.kubernetes.api import CLAIM
from ...infra.kubernetes.pod import in_image
from ...infra.kubernetes.revision import Model
from ...infra.kubernetes.stages import serve_spec
from ...infra.kubernetes.steps import AccountOutputs, Namespace
from ...infra.step import Pause
from ...infra.world import World
from ...spec.errors import SpecError
from ...spec.loading.savedmodel import find_version
from ...spec.models.job import is_url
from ...spec.models.kubernetes import KubernetesResources
from ...spec.models.serve import ServeSpec
from ..runner import RunnerContext
from . import configmaps, model_digest
from .pods import Pods
from .reader import read_files

T = TypeVar("T")


def preflight(spec: ServeSpec, world: World) -> None:
    """Raises `SpecError` for a model that cannot be served, before anything is built."""
    if not (path := spec.model.path):
        return
    if path.startswith("gs://"):
        _in_bucket(path.rstrip("/"), spec.model.version, Storage(world))
    elif not is_url(path) and isinstance(spec.resources, KubernetesResources):
        folder = find_version(path, spec.model.version).path
        configmaps.require_small(folder, model_digest.local_files(folder))


class Models:
    def __init__(
        self,
        context: RunnerContext,
        pods: Pods,
        place: Namespace,
        owner: AccountOutputs,
        pause: Pause,
    ) -> None:
        self._context = context
        self._spec = serve_spec(context.request)
        self._pods = pods
        self._place = place
        self._owner = owner
        self._pause = pause
        placed = context.builder.find(BucketStep)
        self._bucket = f"gs://{placed.outputs.name}" if placed else None
        self._storage = Storage(context.world)

    def deliver(self) -> Model:
        """Finds the version to serve, and copies it if pods could not load it where it is."""
        if not (path := self._spec.model.path):
            return self._read_by_pod(in_image(self._spec.model.name))
        if path.startswith("pvc://"):
            return self._from_claim(path.rstrip("/"))
        if path.startswith("gs://"):
            return self._from_bucket(path.rstrip("/"))
        return self._from_folder(path)

    def prune(self, digests: Collection[str]) -> None:
        """Delete our copies of every other model."""
        if not self._bucket:
            return configmaps.prune(self._pods.api, self._place, digests)
        for path in self._storage.files(self._bucket):
            if path.partition("/")[0] not in digests:
                self._storage.delete(f"{self._bucket}/{path}")

    def _from_folder(self, path: str) -> Model:
        found = find_version(path, self._spec.model.version)
        files = model_digest.local_files(found.path)
        digest = model_digest.digest(files)
        if not self._bucket:
            configmaps.require_small(found.path, files)
            parts = configmaps.pack(found.path, files)
            api = self._pods.api
            names = configmaps.store(api, self._place, self._owner, digest, parts, self._pause)
            return Model(version=found.version, digest=digest, parts=names)
        model = Model(version=found.version, digest=digest, url=f"{self._bucket}/{digest}")
        for name, target in self._missing(model, files).items():
            self._storage.upload(found.path / name, target, files[name], self._pause)
        return model

    def _from_bucket(self, url: str) -> Model:
        """Copies a bucket's model, so that later pods and a rollback get the same files."""
        version, files = _in_bucket(url, self._spec.model.version, self._storage)
        digest = model_digest.digest({name: stored.checksum for name, stored in files.items()})
        if not self._bucket:
            return Model(version=version, digest=digest, url=url)
        model = Model(version=version, digest=digest, url=f"{self._bucket}/{digest}")
        for name, target in self._missing(model, files).items():
            self._storage.copy(files[name], target, self._pause)
        return model

    def _from_claim(self, url: str) -> Model:
        if not (claim := self._pods.api.get(CLAIM, name := url.split("/")[2])):
            raise SpecError(
                f"model.path: the namespace {self._place.namespace} has no claim {name}. "
                "`kubectl get pvc` lists those that it has."
            )
        if not {"ReadOnlyMany", "ReadWriteMany"} & set(claim["spec"]["accessModes"]):
            self._context.warn(
                f"The claim of {url} is neither ReadOnlyMany nor ReadWriteMany, so pods on other "
                "nodes may not be able to mount it."
            )
        return self._read_by_pod(url)

    def _read_by_pod(self, url: str) -> Model:
        files = read_files(self._spec, url, self._pods, self._place, self._owner, self._pause)
        version, folder = model_digest.choose_version(url, files, self._spec.model.version)
        return Model(version=version, digest=model_digest.digest(_below(folder, files)), url=url)

    def _missing(self, model: Model, names: Collection[str]) -> dict[str, str]:
        """Returns the URL of each file that is not in the bucket yet. Uploads are atomic."""
        folder = f"{model.url}/{model.version}"
        there = self._storage.files(folder)
        return {name: f"{folder}/{name}" for name in names if name not in there}


def _in_bucket(url: str, wanted: int | None, storage: Storage) -> tuple[int, dict[str, Stored]]:
    files = storage.files(url)
    version, folder = model_digest.choose_version(url, files, wanted)
    return version, _below(folder, files)


def _below(folder: str, files: Mapping[str, T]) -> dict[str, T]:
    parted = ((path.partition("/"), value) for path, value in files.items())
    return {rest: value for (first, _, rest), value in parted if first == folder}
