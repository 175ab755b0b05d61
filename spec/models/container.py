"""The container in which a training job runs, and the names of images."""

import re
from collections.abc import Iterator
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

from ..errors import Finding, shown
from .base import Gigabytes, Model, OrText, Text, short_for

DOCKER_HUB = "docker.io"
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    rf"(?P<repository>{_PART}(?:/{_PART})*)(?::(?P<tag>\w[\w.-]{{0,127}}))?"
    r"(?:@(?P<digest>sha256:[0-9a-f]{64}))?",
    re.ASCII,
)
_LONGEST_NAME = 500


class Image(NamedTuple):
    """An image's name, with Docker's defaults filled in."""

    registry: str
    repository: str
    version: str
    """A tag or a digest."""

    @classmethod
    def parse(cls, name: str) -> "Image":
        """Split a name into its parts. Raises ValueError for one that Docker would refuse."""
        registry, slash, rest = name.partition("/")
        if not (
            slash and re.fullmatch(r"localhost(:\d+)?|[\w-]+((\.[\w-]+)+(:\d+)?|:\d+)", registry)
        ):
            registry, rest = DOCKER_HUB, name
        if len(name) > _LONGEST_NAME or not (match := _REFERENCE.fullmatch(rest)):
            raise ValueError(
                f"{shown(name)} is not an image's name. Write it as docker pull takes it, in "
                "lowercase, such as nvcr.io/nvidia/pytorch:25.01-py3."
            )
        if registry in ("index.docker.io", "registry-1.docker.io"):
            registry = DOCKER_HUB
        official = registry == DOCKER_HUB and "/" not in match["repository"]
        repository = f"library/{match['repository']}" if official else match["repository"]
        return cls(registry, repository, match["digest"] or match["tag"] or "latest")

    def __str__(self) -> str:
        separator = "@" if self.version.startswith("sha256:") else ":"
        return f"{self.registry}/{self.repository}{separator}{self.version}"

    @property
    def login_server(self) -> str:
        """The name under which Docker, podman and the kubelet all look a login up."""
        return "https://index.docker.io/v1/" if self.registry == DOCKER_HUB else self.registry

    @property
    def is_googles(self) -> bool:
        """Whether Artifact Registry serves it, which takes a Google identity's token."""
        return re.fullmatch(r"[\w-]+-docker\.pkg\.dev|(\w+\.)?gcr\.io", self.registry) is not None


def _image(name: str) -> str:
    # Docker reads the first two as an image called docker, or a host called https.
    name = re.sub(r"^(docker://|https?://|docker:(?=.*[:/]))", "", name.strip())
    Image.parse(name)
    return name


def _secret_name(name: str) -> str:
    # The message never repeats the value: it may be the password, pasted by mistake.
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError(
            "a password never goes in a spec. Write the name of a secret that holds it, in "
            "capitals, such as REGISTRY_PASSWORD."
        )
    return name


class RegistryLogin(Model):
    """The account with which the image is pulled."""

    username: Text = Field(description="The account's name, exactly as typed.")
    password: Annotated[str, AfterValidator(_secret_name)] = Field(
        description="The name of a secret, or else of a variable of the worker."
    )


class JobContainer(Model):
    """The container in which setup and run are executed."""

    image: Annotated[str, AfterValidator(_image)] = Field(
        description="The image, as docker pull takes it. It needs only a shell, and on Kubernetes "
        "bash and Python."
    )
    shm_size: Gigabytes | None = Field(
        default=None, description="The size of /dev/shm. The default is the machine's own."
    )
    login: RegistryLogin | None = Field(
        default=None, description="For a private image. Artifact Registry needs none on GCP."
    )

    @property
    def parsed(self) -> Image:
        return Image.parse(self.image)

    def findings(self) -> Iterator[Finding]:
        if self.login and ":" in self.login.username:
            message = "a name holds no colon. The password goes in a secret."
            yield Finding(("login", "username"), message)


ContainerOrImage = Annotated[JobContainer, short_for("image"), OrText]
