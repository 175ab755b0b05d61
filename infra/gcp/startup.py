"""What a machine does as root at every boot."""

import hashlib

from .steps import USER

REVISION = 1
"""Counts the changes to the script. A machine keeps the revision that it was created with."""

# NVIDIA's open kernel module drives Turing and later.
_BEFORE_TURING = ("nvidia-tesla-v100", "nvidia-tesla-p4")

_LINGER = f"""\
# Otherwise logind empties the user's /dev/shm when SSH drops, which kills data loaders.
mkdir -p /var/lib/systemd/linger && touch /var/lib/systemd/linger/{USER}
"""

# Under OS Login, the user's name is not known until a worker logs in.
_KEEP_SHARED_MEMORY = """\
# Otherwise logind empties a user's /dev/shm when SSH drops, which kills data loaders.
mkdir -p /etc/systemd/logind.conf.d
printf '[Login]\\nRemoveIPC=no\\n' > /etc/systemd/logind.conf.d/60-ebbtide.conf
systemctl kill --signal=HUP systemd-logind || true
"""

LOCK_TIMEOUT = 'DPkg::Lock::Timeout "300";'
_FREE_APT = f"""\
# apt-get fails at once if an automatic update holds a lock. The timeout covers an upgrade that has
# begun. It does not cover the lock on the package lists, so their download is stopped.
if [ -d /etc/apt/apt.conf.d ]; then
  echo '{LOCK_TIMEOUT}' > /etc/apt/apt.conf.d/60ebbtide-lock
  systemctl stop apt-daily.timer apt-daily-upgrade.timer apt-daily.service || true
fi
"""

HELD_PACKAGES = 'Unattended-Upgrade::Package-Blacklist { ".*nvidia"; "linux-"; };'
_HOLD_DRIVER = f"""\
# An unattended upgrade parts the driver's libraries from its module, and the GPUs are gone.
if [ -d /etc/apt/apt.conf.d ]; then
  echo '{HELD_PACKAGES}' > /etc/apt/apt.conf.d/60ebbtide
fi
"""

CLOSED_MODULE = """\
# Ubuntu's GPU images come with the open kernel module, which cannot drive this GPU.
mapfile -t open < <(
  dpkg-query -W -f '${db:Status-Status} ${Package}\\n' 'linux-modules-nvidia-*-open-*' 2>/dev/null |
    sed -n 's/^installed //p'
)
get() { DEBIAN_FRONTEND=noninteractive apt-get -y -o DPkg::Lock::Timeout=300 "$@"; }
for package in "${open[@]}"; do
  if [[ $package == *-"$(uname -r)" ]]; then
    closed=${package/-open-/-}
    # The image's own package lists come first, as they match its libraries.
    { get install "$closed" || { get update; get install "$closed"; }; } &&
      get remove "${open[@]}" && depmod -a && modprobe nvidia && nvidia-smi -L
  fi
done
"""


def startup_script(
    own: str | None,
    *,
    has_gpus: bool,
    attached_gpu: str | None,
    os_login: bool = False,
    revision: int = REVISION,
) -> str:
    """The whole script. `own`, the user's, comes last so that it decides the exit code."""
    script = "#!/bin/bash\n" + (_KEEP_SHARED_MEMORY if os_login else _LINGER)
    if revision >= 1:
        script += _FREE_APT
    if has_gpus:
        script += _HOLD_DRIVER
    if attached_gpu in _BEFORE_TURING:
        script += CLOSED_MODULE
    if own:
        end = f"END_{hashlib.sha256(own.encode()).hexdigest()[:16]}"
        file = "/var/lib/ebbtide-startup"
        script += f"cat > {file} <<'{end}'\n{own}\n{end}\nchmod 700 {file}\n{file}\n"
    return script
