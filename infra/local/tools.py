"""Programs that ebbtide installs for itself, once, into its cache."""

import asyncio
import functools
import importlib.metadata
import re
import shutil
import subprocess
import sys
import urllib.request
from collections.abc import Callable
from pathlib import Path

from ...spec import settings

PULUMI_INSTALLER = "https://get.pulumi.com"


class InstallError(Exception):
    pass


def conda_program(package: str, program: str) -> Path:
    """The program from a conda-forge package, which may be pinned, as in `rclone=1.71`."""
    return conda_prefix(package) / "bin" / program


def conda_prefix(*packages: str) -> Path:
    """A folder that holds these conda-forge packages and what they need. Needs no root."""
    name = re.sub(r"[^\w.-]+", "_", "+".join(packages))
    what = f"{', '.join(packages)} from conda-forge"
    return _install_once(name, what, lambda prefix: asyncio.run(_install_conda(packages, prefix)))


def find_pulumi(*, official: bool) -> Path:
    """The CLI on PATH, or else our own copy: Pulumi's build if `official`, or conda-forge's."""
    if found := shutil.which("pulumi"):
        return Path(found)
    return (_official_pulumi() if official else None) or conda_program("pulumi-core", "pulumi")


@functools.cache
def _official_pulumi() -> Path | None:
    """The release that came with the SDK. Cached, or a blocked installer would delay every step."""
    version = importlib.metadata.version("pulumi")
    what = f"Pulumi {version} with its own installer"
    try:
        prefix = _install_once(f"pulumi-{version}", what, lambda to: _install_pulumi(to, version))
    except InstallError as error:
        print(f"{error}\nFalling back on conda-forge.", file=sys.stderr)
        return None
    return prefix / "bin" / "pulumi"


def _install_once(name: str, what: str, install: Callable[[Path], None]) -> Path:
    prefix = settings.cache() / "tools" / name
    done = prefix / ".installed"
    if done.exists():
        return prefix
    prefix.parent.mkdir(parents=True, exist_ok=True)
    from filelock import FileLock  # slow to load, and `status` takes no lock

    with FileLock(prefix.with_name(f"{name}.lock")):
        if not done.exists():
            print(f"Installing {what} into {prefix}. This happens once.", file=sys.stderr)
            # Conda packages have their prefix written into them, so they cannot be moved there.
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                install(prefix)
            except Exception as error:
                raise InstallError(f"Could not install {what}: {error}") from error
            done.touch()
    return prefix


async def _install_conda(packages: tuple[str, ...], prefix: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"], list(packages), virtual_packages=rattler.VirtualPackage.detect()
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"Downloading {len(records)} packages, {megabytes:.0f} MB.", file=sys.stderr)
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


def _install_pulumi(prefix: Path, version: str) -> None:
    with urllib.request.urlopen(PULUMI_INSTALLER, timeout=20) as answer:
        script = answer.read()
    arguments = ["--version", version, "--install-root", str(prefix), "--no-edit-path"]
    subprocess.run(["sh", "-s", "--", *arguments], input=script, stdout=2, check=True, timeout=900)
    subprocess.run([prefix / "bin" / "pulumi", "version"], capture_output=True, check=True)
