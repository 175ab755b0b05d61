"""What a machine does as root at every boot, as cloud-init's user data."""

import base64
import json
import shlex

_PER_BOOT = "/var/lib/cloud/scripts/per-boot"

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
# The image's own firewall admits only SSH. These rules last until the next boot.
if systemctl --quiet is-enabled firewalld 2>/dev/null; then
  systemctl start firewalld
  firewall-cmd --zone=trusted --add-source={peers}
elif command -v iptables >/dev/null; then
  iptables -I INPUT -s {peers} -j ACCEPT
fi
"""


def user_data(peers: str | None, script: str | None) -> str:
    """In base64. `peers` is the range that may reach every port, and `script` the user's own."""
    ours = "#!/bin/bash\nset -eu\n" + _LINGER + _GROW_DISK
    if peers:
        ours += _OPEN_FIREWALL.format(peers=shlex.quote(peers))
    files = [_file("10-ebbtide", ours)]
    if script:
        # cloud-init executes the file itself, with no shell to fall back on.
        whole = script if script.startswith("#!") else f"#!/bin/bash\n{script}"
        files.append(_file("20-startup-script", whole))
    return _base64(f"#cloud-config\n{json.dumps({'write_files': files})}\n")


def _file(name: str, text: str) -> dict[str, str]:
    return {
        "path": f"{_PER_BOOT}/{name}",
        "permissions": "0700",
        "encoding": "b64",
        "content": _base64(text),
    }


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
