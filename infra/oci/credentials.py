"""Finds the credentials that Pulumi's OCI provider would, so that both see one tenancy."""

import contextlib
import functools
import os
from pathlib import Path
from typing import Any

import oci
from cryptography.hazmat.primitives.asymmetric import rsa
from oci.auth import signers

from ..errors import AuthError
from .errors import CREDENTIALS_FIX

# The SDK's name for each part of an API key, and the provider's.
_API_KEY = {
    "tenancy": "tenancy_ocid",
    "user": "user_ocid",
    "fingerprint": "fingerprint",
    "key_file": "private_key_path",
    "key_content": "private_key",
    "pass_phrase": "private_key_password",
}

Credentials = tuple[dict[str, Any], Any]
"""What a client takes: its config, and its signer."""


def find(region: str, profile: str | None, token: str | None = None) -> Credentials:
    if token:
        return {"region": region}, signers.SecurityTokenSigner(token, _throwaway_key())
    method = _setting("auth") or "ApiKey"
    profile = profile or _setting("config_file_profile")
    try:
        match method.lower():
            case "apikey":
                return _api_key(region, profile)
            case "securitytoken":
                signer = _session(profile)
            case "instanceprincipal":
                signer = signers.InstancePrincipalsSecurityTokenSigner()
            case "resourceprincipal":
                signer = signers.get_resource_principals_signer()
            case "okeworkloadidentity":
                signer = signers.get_oke_workload_identity_resource_principal_signer()
            case _:
                raise AuthError(
                    f"OCI_AUTH is {method}. Use ApiKey, SecurityToken, InstancePrincipal, "
                    "ResourcePrincipal or OKEWorkloadIdentity.",
                    "account",
                )
    except (oci.exceptions.ClientError, oci.exceptions.ServiceError, OSError, ValueError) as error:
        message = f"No usable OCI credentials ({method}): {error}\n{CREDENTIALS_FIX}"
        raise AuthError(message, "account") from error
    return {"region": region}, signer


def is_session() -> bool:
    """Whether the login is one that lasts an hour unless it is refreshed."""
    return (_setting("auth") or "").lower() == "securitytoken"


def own_region(profile: str | None, token: str | None) -> str | None:
    """The region that the credentials name, to which their tenancy must be subscribed."""
    if region := _setting("region"):
        return region
    with contextlib.suppress(AuthError, oci.exceptions.ClientError, OSError, ValueError):
        if (_setting("auth") or "ApiKey").lower() in ("apikey", "securitytoken"):
            return _profile(profile or _setting("config_file_profile")).get("region")
        return getattr(find("", profile, token)[1], "region", None)
    return None


def _setting(name: str) -> str | None:
    return os.environ.get(f"TF_VAR_{name}") or os.environ.get(f"OCI_{name.upper()}")


def _api_key(region: str, profile: str | None) -> Credentials:
    config = {key: value for key, name in _API_KEY.items() if (value := _setting(name))}
    if "key_content" in config:  # an env file can hold a key's line breaks in no other way
        config["key_content"] = config["key_content"].replace("\\n", "\n")
    has_key = "key_file" in config or "key_content" in config
    if not (has_key and {"tenancy", "user", "fingerprint"} <= config.keys()):
        config = _profile(profile) | config
        if "security_token_file" in config:
            raise AuthError(
                f"The OCI profile {profile or 'DEFAULT'} is a session. "
                "Set OCI_AUTH=SecurityToken, and name the profile.",
                "account",
            )
    config = {"key_file": None, **config, "region": region}
    return config, oci.Signer.from_config(config)


def _session(profile: str | None) -> Any:
    config = _profile(profile) if profile else {}
    if not {"security_token_file", "key_file"} <= config.keys():
        raise AuthError(
            "OCI_AUTH=SecurityToken needs a profile made by `oci session authenticate`. "
            "Name it as the entry's profile, or in OCI_CONFIG_FILE_PROFILE.",
            "account",
        )
    token = Path(config["security_token_file"]).expanduser().read_text().strip()
    key = oci.signer.load_private_key_from_file(config["key_file"], config.get("pass_phrase"))
    return signers.SecurityTokenSigner(token, key)


def _profile(name: str | None) -> dict[str, Any]:
    if name and not Path(oci.config.DEFAULT_LOCATION).expanduser().is_file():
        # The SDK would go on to OCI_CONFIG_FILE, and only the first create would fail.
        raise AuthError(
            f"There is no {oci.config.DEFAULT_LOCATION}, the only place where Pulumi's provider "
            f"looks for the profile {name}. Put the file, or a link to it, there.",
            "account",
        )
    return oci.config.from_file(profile_name=name or oci.config.DEFAULT_PROFILE)


@functools.cache
def _throwaway_key() -> rsa.RSAPrivateKey:
    """A key for the simulator, which checks only the token. The SDK must sign with something."""
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)
