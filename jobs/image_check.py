"""Asks the registry for a job's image before anything is created."""

from collections.abc import Callable, Iterator, Mapping

from ..infra.images import Answer, RegistryError, look_up
from ..infra.request import Resources
from ..infra.world import World
from ..spec.errors import Fault
from ..spec.models.container import Image
from ..spec.models.gcp import GcpResources
from ..spec.models.kubernetes import KubernetesResources, PodResources
from ..spec.models.resources import VmResources
from ..spec.models.train import TrainSpec


def image_faults(
    spec: TrainSpec, world: World, secrets: Mapping[str, str], warn: Callable[[Fault], None]
) -> Iterator[Fault]:
    # The user's cluster has logins and mirrors of its own, and a failed pull costs nothing there.
    is_own_cluster = all(isinstance(entry, KubernetesResources) for entry in spec.resources)
    if is_own_cluster or not (container := spec.container):
        return
    image, login = container.parsed, container.login
    password = secrets.get(login.password) if login else None
    by_identity = image.is_googles and all(isinstance(e, GcpResources) for e in spec.resources)
    try:
        answer = look_up(image, (login.username, password.strip()) if login and password else None)
        if answer is Answer.DENIED and by_identity and not login:
            answer = _as_worker(image, world)
    except RegistryError as error:
        message = (
            f"this worker could not ask {image.registry} for the image: {error}. The machine will "
            "try, so a typo or a wrong password shows only once it bills."
        )
        return warn(Fault(message, field="container.image"))
    if answer is Answer.MISSING:
        yield Fault(f"there is no {image}. Check the name and the tag.", field="container.image")
    elif answer is Answer.DENIED and login and password:
        message = (
            f"{image.registry} refuses {login.username} this image. Check the image's name, the "
            f"user's name and the value of {login.password}."
        )
        yield Fault(message, field="container.login")
    elif answer is Answer.DENIED:
        text = f"{image} is private, or does not exist."
        if all(_may_have_login(entry, image) for entry in spec.resources):
            warn(Fault(f"{text} Only the machine's own login can tell.", field="container.image"))
        else:
            yield Fault(f"{text} Check the name, or add container.login.", field="container.image")


def _may_have_login(entry: Resources, image: Image) -> bool:
    """Whether what pulls the image there may hold a login that the spec does not show."""
    if image.is_googles and entry.cloud in ("gcp", "gke"):
        return True
    if isinstance(entry, VmResources):
        return bool(entry.vm_image or entry.startup_script)
    has_secret = isinstance(entry, PodResources) and bool(entry.image_pull_secret)
    return has_secret or isinstance(entry, KubernetesResources)


def _as_worker(image: Image, world: World) -> Answer:
    """Asks Artifact Registry as the worker, unless its identity is for another endpoint."""
    from ..infra.gcp.api import GcpApi

    api = GcpApi(world)
    return Answer.DENIED if api.endpoint else look_up(image, ("oauth2accesstoken", api.token()))
