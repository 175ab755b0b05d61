import json
import os

import pytest

from ebbtide.jobs.ssh import job_config, software
from ebbtide.jobs.storage.access import address
from ebbtide.tests.boot.image import RCLONE
from ebbtide.tests.boot.machine import SERVICES, Machine
from ebbtide.tests.support.sshd import Site


class QemuSite(Site):
    poll, publishes_keys = 1, False

    def boot(self, **settings):
        self.hosts.append(Machine(self.base / "machine", **settings))
        return self.hosts[-1]

    def machine_program(self, package, program):
        return RCLONE


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("EBBTIDE_HOME", str(tmp_path / "home"))
    site = QemuSite(tmp_path)
    yield site
    site.close()


@pytest.fixture
def place(site, seaweed, monkeypatch):
    """A place in a bucket, for a machine that is given `seaweed.port` as a service."""

    def as_the_machine_reaches_it(*arguments, **options):
        return json.loads(json.dumps(address(*arguments, **options)).replace("127.0.0.1", SERVICES))

    for module in (job_config, software):
        monkeypatch.setattr(module, "address", as_the_machine_reaches_it)
    site.s3_endpoint = seaweed.endpoint
    return seaweed.at(os.urandom(4).hex())
