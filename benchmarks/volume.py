"""Many files, many bytes and many lines."""

import random
import shlex
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from ebbtide.benchmarks.rig import Row, ledger_of, spec, timed
from ebbtide.runs.lifecycle.ssh_keys import unlock
from ebbtide.tests.support.prefect_server import ask

GIGABYTES = 2
LINES = 1_000_000


def _stock_ssh(lab):
    """OpenSSH's client, aimed at a kept machine of the same simulator."""
    kept = spec(lab, "'true'", name="stock", teardown="never", keep_for="1h", workdir="empty")
    (lab.project / "empty").mkdir(exist_ok=True)
    lab.ebbtide("run", kept)
    (machine,) = lab.sim.machines()
    host, port = lab.sim.route(machine["public_ip"])
    key = lab.folder / "key"
    key.touch(0o600)
    with ledger_of(lab) as ledger:
        key.write_text(
            unlock(ledger.kept_environment("stock").private_key, ledger.world.passphrase)
        )
    options = f"-F none -o StrictHostKeyChecking=no -o UserKnownHostsFile={lab.folder}/hosts -q"
    return f"ssh {options} -i {key} -p {port} ebbtide@{host}"


def _shell_seconds(command):
    began = time.monotonic()
    subprocess.run(["bash", "-eo", "pipefail", "-c", command], check=True)
    return time.monotonic() - began


def _against_tar(what, ours, stock, megabytes):
    ours, stock, megabytes = map(statistics.median, (ours, stock, megabytes))
    measured = f"{ours:.1f} s, {ours / stock:.2f} times {stock:.1f} s; {megabytes:+.0f} MB"
    target = "≤ 1.5 times `tar` through `ssh`; under +100 MB"
    return Row(what, measured, target, ours <= 1.5 * stock and megabytes < 100)


def transfers(lab, no_op, repeats):
    ssh, chance = _stock_ssh(lab), random.Random(0)
    files = lab.project / "files"
    for number in range(20_000):
        path = files / f"{number // 200}/{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(chance.randbytes(500).hex())
    ours, stock, memory = [], [], []
    for turn in range(repeats):
        stock.append(
            _shell_seconds(f"tar -C {files} -c . | {ssh} 'mkdir {turn} && tar -C {turn} -x'")
        )
        run = timed(lab, "run", spec(lab, "test -s 99/19999.py", workdir="files"), "--json")
        ours.append(next(t["seconds"] for t in run.result.json["timings"] if t["step"] == "upload"))
        memory.append(run.megabytes - no_op.megabytes)
    uploads = _against_tar("A workdir of 20,000 small files", ours, stock, memory)
    (source := lab.folder / "big").mkdir()
    for part in range(4 * GIGABYTES):
        _shell_seconds(f"head -c 250000000 /dev/urandom > {source}/{part}")
    return [uploads, _outputs(lab, ssh, source, no_op, repeats), *_checkpoint(lab, ssh, source)]


def _checkpoint(lab, ssh, source):
    """From the last write to the manifest in storage, and its restore into another run."""
    stamp, fetched = lab.folder / "stamp", lab.folder / "fetched"
    fetched.mkdir()
    down = _shell_seconds(f"{ssh} 'tar -C {source} -c .' | tar -C {fetched} -x")
    up = _shell_seconds(f"tar -C {fetched} -c . | {ssh} 'mkdir big && tar -C big -x'")
    shutil.rmtree(fetched)
    fields = {"workdir": "empty", "checkpoints": "state"}
    saves = spec(lab, f"cp -al {source}/. state; date +%s.%N > {stamp}", **fields)
    first = lab.ebbtide("run", saves, "--json").json["id"]
    manifests = lab.home.glob(f"simulated/storage/{first}/checkpoints/*/manifests/*")
    saved = max(path.stat().st_mtime for path in manifests) - float(stamp.read_text())
    second = lab.ebbtide("run", spec(lab, "test -s state/0", **fields), "--from", first, "--json")
    restored = next(t["seconds"] for t in second.json["timings"] if t["step"] == "upload")
    return [
        Row(
            f"A {GIGABYTES} GB checkpoint, {what}",
            f"{ours:.1f} s, {ours / stock:.2f} times {stock:.1f} s",
            "≤ 1.2 times `tar` through `ssh`",
            ours <= 1.2 * stock,
        )
        for what, ours, stock in (("saved", saved, down), ("restored", restored, up))
    ]


def _outputs(lab, ssh, source, no_op, repeats):
    stamp, fetched = lab.folder / "stamp", lab.folder / "fetched"
    command = f"cp -al {source} results; date +%s.%N > {stamp}"
    ours, stock, memory = [], [], []
    for _ in range(repeats):
        fetched.mkdir()
        stock.append(
            _shell_seconds(f"{ssh} {shlex.quote(f'tar -C {source} -c .')} | tar -C {fetched} -x")
        )
        shutil.rmtree(fetched)
        run = timed(lab, "run", spec(lab, command, workdir="empty", outputs="[results]"), "--json")
        with ledger_of(lab) as ledger:
            ours.append(ledger.run(run.result.json["id"]).ended_at - float(stamp.read_text()))
        memory.append(run.megabytes - no_op.megabytes)
        saved = Path(run.result.json["outputs"])
        assert sum(path.stat().st_size for path in saved.glob("results/*")) == GIGABYTES * 10**9
        shutil.rmtree(saved)
    return _against_tar(f"{GIGABYTES} GB of outputs", ours, stock, memory)


def chatter(lab, b, no_op):
    run = timed(lab, "run", spec(lab, f"python -c 'for n in range({LINES}):print(n)'"), "--json")
    summary = run.result.json
    whole = lab.ebbtide("logs", summary["id"]).stdout.split() == list(map(str, range(LINES)))
    ours = {"logs": {"flow_run_id": {"any_": [summary["flow_run"]]}}}
    sent = sum(log["message"].count("\n") + 1 for log in ask(lab.env, "POST", "/logs/filter", ours))
    longer, memory = run.seconds - no_op.seconds, run.megabytes - no_op.megabytes
    measured = (
        f"{'all' if whole else 'not all'} in order; {sent:,} sent; "
        f"{longer:+.1f} s, {longer / b:.2f} B; {memory:+.0f} MB"
    )
    target = "All in `logs`; a bounded share sent to Prefect; ≤ 0.5 B longer; under +100 MB"
    met = whole and sent < LINES / 100 and longer <= b / 2 and memory < 100
    return [Row("A job that prints a million lines", measured, target, met)]
