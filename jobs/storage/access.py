"""How rclone reaches a bucket URL, from a machine or from the worker."""

import os
import threading
from collections.abc import Mapping
from typing import Any

from ...infra.local import tools
from ...infra.oci.regions import subscribed_offers
from ...infra.world import World
from ...spec.loading.env_files import job_variables
from ...spec.models.job import is_url
from ...spec.models.oci import OciResources
from ...spec.models.train import TrainSpec
from ...spec.settings import GOOGLE_KEY_VARIABLES
from ..supervisor.locations import Folder, Location, StorageError
from ..supervisor.rclone import open_bucket

RCLONE_VERSION = "1.69.1"
_PACKAGE = f"rclone={RCLONE_VERSION}"
_CHECKSUMS = {
    "x86_64": ("amd64", "231841f8d8029ae6cfca932b601b3b50d0e2c3c2cb9da3166293f1c3eae7d79c"),
    "aarch64": ("arm64", "a03de8f700fcda7a1aef6b568f88d44218b698fb4e1637596c024d341bb24124"),
}
_FIXES = {
    "s3": "Check the URL, s3.endpoint, and that secrets lists AWS_ACCESS_KEY_ID and "
    "AWS_SECRET_ACCESS_KEY of an account that may use the bucket.",
    "gs": "Check the URL, and that the worker and the machine's service account may use the "
    "bucket; or list GOOGLE_CREDENTIALS, a service account's key, in secrets.",
    "oci": "Check the URL, and that policies let the worker and the machine's dynamic group "
    "manage objects in the bucket.",
}


def open_location(
    location: str,
    spec: TrainSpec | None,
    world: World,
    secrets: Mapping[str, str],
    abort: threading.Event | None = None,
) -> Location:
    """Opens a location from the worker, with the declared secrets or its own credentials."""
    if not is_url(location):
        return Folder(location)
    try:
        program = str(tools.conda_program(_PACKAGE, "rclone"))
    except tools.InstallError as error:
        raise StorageError(str(error)) from error
    return open_bucket(address(location, spec, world, secrets, worker=True), program, abort=abort)


def address(
    url: str, spec: TrainSpec | None, world: World, secrets: Mapping[str, str], *, worker: bool
) -> dict[str, Any]:
    """Describes a bucket for `open_bucket`. A machine gets no credentials but `secrets`."""
    url = url.rstrip("/")
    scheme, _, path = url.partition("://")
    stand_in = world.bucket_stand_in(url)
    variables: dict[str, str] = {}
    if scheme == "s3":
        endpoint = stand_in.s3_endpoint if stand_in else None
        options = _s3(spec, secrets, endpoint, ambient=worker and not stand_in)
        if options["provider"] != "AWS" or not worker:
            variables["AWS_EC2_METADATA_DISABLED"] = "true"
    elif scheme == "gs":
        options = _gcs(secrets, worker)
    else:
        options, path = _oci(url, spec, world, worker)
        # A copy on the server takes a policy for the Object Storage service itself.
        variables["RCLONE_DISABLE"] = "copy"
    if stand_in and stand_in.folder:
        fix = f"The simulator uses the folder {stand_in.folder} for it."
        return {"url": url, "remote": str(stand_in.folder), "cure": fix, "variables": {}}
    # Asking whether the bucket exists takes a permission that using it does not.
    options["no_check_bucket"] = "true"
    variables |= {f"RCLONE_CONFIG_BUCKET_{k.upper()}": v for k, v in options.items() if v}
    return {"url": url, "remote": f"bucket:{path}", "cure": _FIXES[scheme], "variables": variables}


def machine_rclone(world: World, is_pod: bool) -> dict[str, Any]:
    """Says where a node gets rclone. A pod prefers its image's, as it may have no internet."""
    site = f"https://downloads.rclone.org/v{RCLONE_VERSION}"
    return {
        "path": None if is_pod else world.machine_program(_PACKAGE, "rclone"),
        "prefers_own": is_pod,
        "version": RCLONE_VERSION,
        "downloads": {
            machine: {"url": f"{site}/rclone-v{RCLONE_VERSION}-linux-{name}.zip", "sha256": digest}
            for machine, (name, digest) in _CHECKSUMS.items()
        },
    }


def _s3(
    spec: TrainSpec | None, secrets: Mapping[str, str], endpoint: str | None, ambient: bool
) -> dict[str, str]:
    given = {**(job_variables(spec, strict=False) if spec else {}), **secrets}
    named = spec.s3 if spec else None
    endpoint = endpoint or (named and named.endpoint) or given.get("AWS_ENDPOINT_URL")
    region = (named and named.region) or given.get("AWS_REGION") or given.get("AWS_DEFAULT_REGION")
    key = given.get("AWS_ACCESS_KEY_ID", "")
    return {
        "type": "s3",
        "provider": "Other" if endpoint else "AWS",
        "endpoint": endpoint or "",
        "region": region or "",
        "env_auth": "true" if ambient and not key else "false",
        "access_key_id": key,
        "secret_access_key": given.get("AWS_SECRET_ACCESS_KEY", ""),
        "session_token": given.get("AWS_SESSION_TOKEN", ""),
        "chunk_size": "16Mi",
    }


def _gcs(secrets: Mapping[str, str], worker: bool) -> dict[str, str]:
    key, token = secrets.get("GOOGLE_CREDENTIALS", ""), ""
    if worker and not key:
        # Pulumi honours these, in this order. By itself rclone knows only the default credentials.
        token = os.environ.get("GOOGLE_OAUTH_ACCESS_TOKEN", "")
        key = "" if token else next(filter(None, map(os.environ.get, GOOGLE_KEY_VARIABLES)), "")
    is_json = key.lstrip().startswith("{")
    return {
        "type": "google cloud storage",
        "env_auth": "false" if key or token else "true",
        "access_token": token,
        "service_account_credentials" if is_json else "service_account_file": key,
        # Otherwise each object is sent with an ACL, which a uniform-access bucket refuses.
        "bucket_policy_only": "true",
    }


def _oci(
    url: str, spec: TrainSpec | None, world: World, worker: bool
) -> tuple[dict[str, str], str]:
    head, slash, rest = url.removeprefix("oci://").partition("/")
    bucket, _, namespace = head.partition("@")
    if not namespace:
        raise StorageError(
            f"{url} names no Object Storage namespace. Write it like oci://{bucket}@NAMESPACE/path."
        )
    entries = [e for e in (spec.resources if spec else []) if isinstance(e, OciResources)]
    options = {
        "type": "oracleobjectstorage",
        "namespace": namespace,
        # The same region in every attempt, wherever a failover has taken the machine.
        "region": subscribed_offers(world, entries[0])[0].region if entries else "",
        "provider": "instance_principal_auth",
    }
    if worker and os.environ.get("OCI_AUTH", "").lower() != "instanceprincipal":
        profile = next((name for e in entries if (name := getattr(e, "profile", None))), None)
        options |= {
            "provider": "user_principal_auth",
            "config_file": os.path.expanduser(os.environ.get("OCI_CONFIG_FILE", "~/.oci/config")),
            "config_profile": profile or os.environ.get("OCI_CONFIG_FILE_PROFILE", "DEFAULT"),
        }
    return options, bucket + slash + rest
