"""The SDK's client for one workspace, and its errors in our terms."""

import configparser
import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from databricks.sdk import WorkspaceClient, errors
from databricks.sdk.config import Config
from databricks.sdk.errors.base import DatabricksError

from ..errors import AuthError, CloudError, InvalidError, TransientError, classify
from ..world import Access, World
from .errors import RULES, SIGN_IN

_clients: dict[tuple[Access, str | None], WorkspaceClient] = {}
_connecting = threading.Lock()


class MissingError(InvalidError):
    """What was asked for does not exist."""


def connect(world: World, profile: str | None, host: str | None = None) -> WorkspaceClient:
    """Return the profile's client, and raise if it does not lead to `host`.

    `host` is where earlier steps were made. Any other workspace would list them as gone.
    """
    access = world.access("databricks")
    with _connecting:
        if (access, profile) not in _clients:
            _clients[access, profile] = _open(access, profile)
        client = _clients[access, profile]
    if host and client.config.host != host:
        raise AuthError(
            f"This was created in {host}, but the credentials now lead to {client.config.host}. "
            "Point DATABRICKS_HOST or the profile at the first."
        )
    return client


@contextlib.contextmanager
def translated() -> Iterator[None]:
    """Turn the SDK's errors into `CloudError`s. Listings are lazy: read them inside the block."""
    try:
        yield
    except DatabricksError as error:
        raise _refusal(error) from error
    except (TimeoutError, requests.RequestException) as error:
        # The SDK's own retries end in a TimeoutError, whose cause has the words.
        cause = error.__cause__ or error
        if isinstance(lasting := classify(str(cause), RULES), InvalidError):
            raise lasting from error
        raise TransientError(f"Databricks is temporarily unavailable: {cause}") from error
    except ValueError as error:
        # How the SDK reports a token that it could not refresh.
        raise classify(str(error), RULES) from error


@contextlib.contextmanager
def unless_missing() -> Iterator[None]:
    with contextlib.suppress(MissingError), translated():
        yield


def _refusal(error: DatabricksError) -> CloudError:
    text = f"{error.error_code}: {error}" if error.error_code else str(error)
    found = classify(text, RULES)
    # Outside the `get` calls, what is missing comes back as a plain 400.
    if isinstance(error, errors.NotFound) or (
        isinstance(error, errors.BadRequest)
        and ("does not exist" in text or "Can't find an instance pool" in text)
    ):
        return MissingError(str(found))
    if isinstance(error, errors.Unauthenticated | errors.PermissionDenied):
        return AuthError(str(found))
    if type(found) is not CloudError:
        return found
    if isinstance(error, errors.BadRequest | errors.ResourceConflict | errors.NotImplemented):
        return InvalidError(text)
    # 429, 5xx, and a gateway's 502, for which the SDK has no class.
    return TransientError(f"Databricks is temporarily unavailable: {text}")


def _open(access: Access, profile: str | None) -> WorkspaceClient:
    settings: dict[str, Any] = {
        "product": "ebbtide",
        "product_version": "0.1.0",
        # The default of 300 s would hold up a cancel. Our callers do the longer waiting.
        "retry_timeout_seconds": 10,
        # The other client goes to cloud storage itself, which a firewall may not allow.
        "disable_experimental_files_api_client": True,
    }
    if access.endpoint:
        settings |= {"host": access.endpoint, "token": access.token, "auth_type": "pat"}
        settings["http_adapter"] = _Unproxied()
    elif profile:
        _refuse_overridden(profile)
        settings["profile"] = profile
    try:
        return WorkspaceClient(config=Config(**settings))
    except (TimeoutError, requests.RequestException) as error:
        raise TransientError(f"Databricks is temporarily unavailable: {error}") from error
    except (ValueError, OSError, configparser.Error) as error:
        raise AuthError(f"{error}\n{SIGN_IN}") from error


def _refuse_overridden(profile: str) -> None:
    """Raise if DATABRICKS_HOST overrides the profile, as the SDK and provider silently allow."""
    given = os.environ.get("DATABRICKS_HOST")
    profiles = configparser.ConfigParser(interpolation=None)
    with contextlib.suppress(configparser.Error):  # the SDK reports it
        file = os.environ.get("DATABRICKS_CONFIG_FILE") or "~/.databrickscfg"
        profiles.read(Path(file).expanduser())
    own = profiles.get(profile, "host", fallback=None)
    if given and own and _hostname(given) != _hostname(own):
        raise AuthError(
            f"The profile {profile} names {own}, but DATABRICKS_HOST would send the run to "
            f"{given}. Unset DATABRICKS_HOST, or remove the profile from the spec."
        )


def _hostname(host: str) -> str:
    return urlsplit(host if "://" in host else f"https://{host}").netloc.lower()


class _Unproxied(requests.adapters.HTTPAdapter):  # pyright: ignore[reportAttributeAccessIssue]
    """Skips the web proxy, which cannot reach the simulator on loopback."""

    def send(self, request: Any, **options: Any) -> Any:  # pyright: ignore
        return super().send(request, **{**options, "proxies": {}})
