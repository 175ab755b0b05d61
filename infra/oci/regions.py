"""Which regions a tenancy can use. One that it is not subscribed to answers only with a 401."""

import contextlib
import functools

from ...spec.catalog import Offer, offers
from ...spec.catalog.oci import DEFAULT_REGION
from ...spec.models.oci import OciResources
from ..errors import AuthError, CapacityError, CloudError
from ..world import World
from . import lookups
from .api import Compartment, OciApi


class UnsubscribedError(CapacityError):
    """The credentials are good, and their tenancy is not subscribed to the region."""


def subscribed_offers(world: World, resources: OciResources) -> list[Offer]:
    """The entry's offers, in the credentials' own region if the default one is closed to it."""
    own = None if resources.regions else _own_region(world, resources.profile)
    if own not in (None, DEFAULT_REGION):
        # The look-up of zones meets the same error, where it is retried and reported.
        with contextlib.suppress(CloudError):
            if not _has_default_region(world, resources.compartment, resources.profile):
                return offers(resources.model_copy(update={"regions": [own]}))
    return offers(resources)


@functools.lru_cache(maxsize=16)
def _has_default_region(world: World, compartment: str, profile: str | None) -> bool:
    """Whether the tenancy is subscribed to it. Cached, since each use of an oci:// URL asks."""
    place = Compartment(compartment=compartment, region=DEFAULT_REGION, profile=profile)
    try:
        domains(OciApi(world, place), ())
    except UnsubscribedError:
        return False
    return True


def domains(api: OciApi, wanted: tuple[str, ...]) -> list[str]:
    """The region's availability domains, telling a closed region from wrong credentials."""
    try:
        return lookups.domains(api, wanted)
    except AuthError as error:
        own = _own_region(api.world, api.place.profile)
        if "401-NotAuthenticated" not in str(error) or own in (None, api.place.region):
            raise
        lookups.domains(OciApi(api.world, api.place.model_copy(update={"region": own})), ())
        raise UnsubscribedError(
            f"The tenancy is not subscribed to {api.place.region}.\n"
            f"Set regions to {own}, or subscribe under Region Management in the OCI console.",
            "region",
        ) from error


def _own_region(world: World, profile: str | None) -> str | None:
    from . import credentials

    return credentials.own_region(profile, world.access("oci").token)
