"""How often a booting machine's cloud is asked for its host keys."""

import contextlib
from types import SimpleNamespace

import pytest

from ebbtide.jobs.ssh import hosts
from ebbtide.jobs.ssh.channel import ConnectionLostError


@pytest.mark.parametrize("listens_at", [0, 7, 45])
def test_the_question_follows_sshd_and_stays_within_gcps_ten_a_minute(monkeypatch, listens_at):
    clock, asked = SimpleNamespace(now=0), []

    def require_answer(_):
        if clock.now < listens_at:
            raise ConnectionLostError("refused")

    monkeypatch.setattr(hosts, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(hosts, "require_answer", require_answer)
    monkeypatch.setattr(hosts.SshHost, "route", lambda _: None)
    context = SimpleNamespace(
        world=SimpleNamespace(poll=10, boot_timeout=1200), environment_store={}, private_key=str
    )
    fleet = SimpleNamespace(host_keys=lambda _: asked.append(clock.now) or [])
    host = hosts.SshHost(context, fleet, SimpleNamespace(id="vm"))
    for clock.now in range(300):
        with contextlib.suppress(ConnectionLostError):
            host.connect()

    assert asked[:2] == [0, max(listens_at, 1)]
    assert max(sum(start <= at <= start + 60 for at in asked) for start in asked) < 10
    assert asked[-1] > 280
