"""What a machine does as root at every boot, as cloud-init's user data."""

import base64
import gzip
import inspect
import json
import shlex

from . import policies, self_terminate

_PER_BOOT = "/var/lib/cloud/scripts/per-boot"
_SELF_TERMINATE = "/usr/local/libexec/ebbtide-self-terminate.py"

_DEADLINE_TIMER = f"""\
#!/bin/bash
# It looks each minute, so that a call which fails is made again.
systemd-run --unit=ebbtide-deadline --on-active=1 --on-unit-active=60 \\
  --timer-property=AccuracySec=5 /usr/bin/python3 {_SELF_TERMINATE} enforce
"""

_LINGER = """\
# Otherwise logind empties a user's /dev/shm when SSH drops, which kills data loaders.
mkdir -p /var/lib/systemd/linger
for home in /home/*/; do
  touch "/var/lib/systemd/linger/$(basename "$home")"
done
"""

_GROW_DISK = """\
# Oracle Linux uses only its image's own size of a larger boot volume.
if [ -x /usr/libexec/oci-growfs ]; then
  /usr/libexec/oci-growfs -y || true  # it fails when there is nothing to grow
fi
"""

# Never ufw: it drops the rules by which the machine reaches its own boot volume.
_OPEN_FIREWALL = """\
# The image's own firewall admits only SSH.
if systemctl --quiet is-enabled firewalld 2>/dev/null; then
  timeout 60 systemctl start firewalld || true
  # Early in a boot this can hang on D-Bus. Never reload: that can cut the boot volume's iSCSI.
  if ! timeout 30 firewall-cmd --zone=trusted --add-source={peers}; then
    systemctl stop firewalld
    firewall-offline-cmd --zone=trusted --add-source={peers}
    systemctl --no-block start firewalld
  fi
elif command -v iptables >/dev/null; then
  iptables -I INPUT -s {peers} -j ACCEPT
fi
"""


def user_data(peers: str | None, script: str | None, *, has_deadline: bool = False) -> str:
    """The user data, in base64. `peers` may reach every port, and `script` is the user's own."""
    ours = "#!/bin/bash\nset -eu\n" + _LINGER + _GROW_DISK
    if peers:
        ours += _OPEN_FIREWALL.format(peers=shlex.quote(peers))
    files = [_file(f"{_PER_BOOT}/10-ebbtide", ours)]
    if has_deadline:
        files.append(_file(_SELF_TERMINATE, _self_terminate_source()))
        files.append(_file(f"{_PER_BOOT}/05-ebbtide-deadline", _DEADLINE_TIMER))
    if script:
        # cloud-init executes the file itself, with no shell to fall back on.
        whole = script if script.startswith("#!") else f"#!/bin/bash\n{script}"
        files.append(_file(f"{_PER_BOOT}/20-startup-script", whole))
    config = f"#cloud-config\n{json.dumps({'write_files': files})}\n"
    # Unpacked, the largest script that a spec may have would not fit the metadata beside ours.
    return _base64(gzip.compress(config.encode(), mtime=0))


def deadline_check(compartment: str, endpoint: str | None) -> str:
    """A command that fails if OCI does not let the machine's own principal in."""
    return shlex.join(principal_command("check", compartment, endpoint))


def principal_command(action: str, compartment: str, endpoint: str | None) -> list[str]:
    """A command that takes one of `self_terminate`'s actions, and needs no file on the machine."""
    options = ["--fix", policies.deadline_fix(compartment)]
    options += ["--endpoint", endpoint] if endpoint else []
    return ["python3", "-I", "-c", _self_terminate_source(), action, *options]


def _self_terminate_source() -> str:
    return inspect.getsource(self_terminate)


def _file(path: str, text: str) -> dict[str, str]:
    content = _base64(text.encode())
    return {"path": path, "permissions": "0700", "encoding": "b64", "content": content}


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
