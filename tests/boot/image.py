"""A Debian disk image with what cloud images have: systemd, logind, cloud-init, sshd and Docker."""

import shutil
import subprocess

from ebbtide.infra.local import tools
from ebbtide.jobs.storage.access import RCLONE_VERSION
from ebbtide.tests.support.cache import install_once

RCLONE = "/usr/local/bin/rclone"
_PACKAGES = """
    linux-image-cloud-amd64 systemd-sysv udev dbus libpam-systemd cloud-init openssh-server sudo
    ifupdown isc-dhcp-client locales python3-venv openssl curl iptables docker.io apparmor fuse3
"""
# Debian has no Google guest agent. This unit has its name, its place in the boot and its settings.
_STARTUP_UNIT = """\
[Unit]
Wants=network-online.target
After=network-online.target cloud-final.service multi-user.target
[Service]
Type=oneshot
ExecStart=/var/lib/gce-startup-script
KillMode=process
[Install]
WantedBy=cloud-init.target
"""


def image():
    """The folder that holds `disk.raw`, `vmlinuz` and `initrd`."""
    return install_once("boot-image-2", _build)


def _build(folder):
    root = folder / "root"
    root.mkdir(parents=True)
    include = f"--include={','.join(_PACKAGES.split())}"
    subprocess.run(["mmdebstrap", "-q", "--variant=apt", include, "bookworm", root], check=True)

    units = root / "etc/systemd/system"
    (units / "google-startup-scripts.service").write_text(_STARTUP_UNIT)
    enable = ["systemctl", "enable", "--quiet", "google-startup-scripts.service"]
    subprocess.run(["chroot", root, *enable], check=True)
    # A job that needs Docker starts it, and the others boot sooner.
    disable = ["systemctl", "disable", "--quiet", "docker.service", "docker.socket", "containerd"]
    subprocess.run(["chroot", root, *disable], check=True)
    (root / "etc/cloud/cloud.cfg.d/90-seed.cfg").write_text("datasource_list: [NoCloud]\n")
    (root / "etc/fstab").write_text("/dev/vda / ext4 defaults 0 1\n")
    (root / "etc/network/interfaces").write_text("source /etc/network/interfaces.d/*\n")
    shutil.copy(tools.conda_program(f"rclone={RCLONE_VERSION}", "rclone"), f"{root}{RCLONE}")

    for name in ("vmlinuz", "initrd"):
        shutil.copy(next(root.glob(f"boot/{name}*")), folder / name)
    make_disk = ["mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk.raw", "3G"]
    subprocess.run(make_disk, check=True)
    shutil.rmtree(root)
