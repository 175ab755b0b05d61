"""Jobs from the command line to the simulator's machines and back."""

import os
import sys
from pathlib import Path

import httpx

from ebbtide.tests.support.clouds import traces, write_job
from ebbtide.tests.support.files import holding, matching


def test_a_failed_job_shows_its_last_lines_keeps_its_outputs_and_leaks_no_secret(lab):
    secret = "made-up-" + os.urandom(8).hex()
    source = """
        import os, sys
        with open("starts", "a") as starts:
            print("start", file=starts)
        print("the token is", os.environ["TOKEN"], "in", os.environ["VERSION"])
        sys.stdout.buffer.write(b"caf\\xe9 10%\\r100%\\nlast words")
        sys.exit(7)
    """
    fields = {"secrets": "[TOKEN]", "envs": "{VERSION: 3.10}", "outputs": "[starts]"}
    spec = write_job(lab, "gcp", source, **fields)

    result = lab.ebbtide("run", spec, "--json", code=1, env={"TOKEN": secret})

    assert (result.json["outcome"], result.json["reason"]) == ("failed", "run exited 7")
    assert "last words" in result.text
    assert "the token is *** in 3.10" in lab.ebbtide("logs", "job").text
    lab.ebbtide("fetch", "job", "fetched")
    assert (lab.project / "fetched/starts").read_text() == "start\n"
    assert len(lab.calls("create")) == 1
    assert not traces(lab)
    logged = httpx.post(
        f"{lab.env['PREFECT_API_URL']}/logs/filter",
        json={"logs": {"text": {"query": '"the token is"'}}},
        auth=tuple(lab.env["PREFECT_API_AUTH_STRING"].split(":", 1)),
    )
    assert "the token is ***" in logged.text
    # The ledger, the stacks, the logs, the simulator's record of inputs, and Prefect's database.
    folders = (lab.folder, Path(os.environ["EBBTIDE_TEST_SERVER_HOME"]))
    assert not [path for folder in folders for path in holding(folder, secret)]


def test_a_shell_can_look_into_a_setup_whose_failure_is_reported_as_such(lab):
    setup = "echo began; until [ -e go ]; do sleep 0.1; done; echo no such package; exit 3"
    run = lab.start("run", write_job(lab, "gcp", "print('ran' * 2)", setup=setup), "--json")
    run.until_printed("began")

    command = [str(Path(sys.executable).with_name("ebbtide")), "ssh", "job", "--", "tty"]
    assert "/dev/" in lab.python(f"import pty; pty.spawn({command})").stdout
    assert lab.ebbtide("ssh", "job", "--", "echo", "$HOME; x").stdout == "$HOME; x\n"
    shell = lab.ebbtide("ssh", "job", "--", "echo $VIRTUAL_ENV; touch go; exit 5", code=5)
    result = run.wait(1)

    assert shell.stdout.endswith("/.ebbtide/venv\n")
    assert result.json["reason"] == "setup exited 3"
    assert "no such package" in result.text
    assert "ranran" not in result.text
    assert not traces(lab)


def test_without_a_driver_the_job_never_starts_and_the_machine_goes(lab):
    spec = write_job(lab, "gcp", f"open({str(lab.folder / 'started')!r}, 'w')")
    lab.sim.fault("no-driver")

    result = lab.ebbtide("run", spec, code=None, env={"EBBTIDE_BOOT_TIMEOUT": "10"})

    assert result.code in (1, 3)
    assert "NVIDIA driver" in result.text
    assert not (lab.folder / "started").exists()
    assert not traces(lab)


TRAINING = """
    import hashlib, os, pathlib, time

    attempt, folder = int(os.environ["EBBTIDE_ATTEMPT"]), pathlib.Path("ckpt")
    step, weights = 0, "seed"
    if (folder / "step").exists():
        step, weights = int((folder / "step").read_text()), (folder / "weights").read_text()
    print(f"attempt {attempt} from step {step}.")
    for step in range(step + 1, 7):
        weights = hashlib.sha256(f"{weights}{step}".encode()).hexdigest()
        if (attempt, step) == (3, 5):
            print("in a save")
            while True:  # a long save, of which only the first file is being written
                (folder / "weights").write_text(weights)
                time.sleep(0.001)
        (folder / "weights").write_text(weights)
        (folder / "step").write_text(str(step))
        if (attempt, step) == (2, 2):
            print("in training")
            time.sleep(600)
        while (attempt, step) == (3, 4) and not os.path.exists(os.environ["GO"]):
            time.sleep(0.05)
    pathlib.Path("result").write_text(weights)
"""


def test_a_job_preempted_three_times_ends_with_the_undisturbed_result(lab):
    spec = write_job(
        lab,
        "gcp",
        TRAINING,
        setup="'[ $EBBTIDE_ATTEMPT != 1 ] || { echo in setup; sleep 600; }'",
        envs=f"{{GO: '{lab.folder}/go'}}",
        checkpoints="ckpt",
        checkpoint_every="4s",
        outputs="[result]",
    )
    run = lab.start("run", spec, "--json")

    run.until_printed("in setup")
    lab.sim.preempt()
    run.until_printed("in training")
    run.until(lambda: matching(lab.home / "simulated", "**/manifests/0002-*"), "a snapshot")
    lab.sim.preempt()
    run.until(lambda: matching(lab.home / "simulated", "**/manifests/0003-*"), "another snapshot")
    (lab.folder / "go").touch()
    run.until_printed("in a save")
    lab.sim.preempt(notice=5)
    result = run.wait(0)

    assert [a["ended_by"] for a in result.json["attempts"]] == ["preempted"] * 3 + ["exit"]
    assert "attempt 3 from step 2." in result.text
    assert "attempt 4 from step 4." in result.text
    (lab.project / "ckpt").mkdir()
    lab.start("job.py", program=[sys.executable], env={"EBBTIDE_ATTEMPT": "1"}).wait(0)
    assert (
        Path(result.json["outputs"], "result").read_text() == (lab.project / "result").read_text()
    )
    assert not traces(lab)


def test_several_commands_log_in_order_and_fail_at_collect_if_none_wrote_an_output(lab):
    spec = write_job(lab, "gcp", "", setup="echo setup", outputs="[model]")
    flow = f"""
        from prefect import flow
        from ebbtide.flows import provision
        from ebbtide.spec import load
        from ebbtide.tasks import JobFailedError, collect, managed_run, run_job

        @flow
        def commands():
            with managed_run(load({str(spec)!r}), simulate=True) as run:
                for attempt in run.attempts():
                    with attempt:
                        provision(attempt)
                        run_job(attempt, "echo $A", envs={{"A": "one"}})
                        try:
                            run_job(attempt, "echo two $A; exit 3")
                        except JobFailedError as error:
                            run_job(attempt, f"echo after {{error.exit_code}} | tee other")
                        collect(attempt)

        commands()
    """

    lab.python(flow, code=1)

    summary = lab.status("job")
    assert summary["reason"] == "run exited 0, but wrote none of its outputs: model"
    assert (summary["outcome"], summary["missing_outputs"]) == ("failed", ["model"])
    assert Path(summary["outputs"], "unlisted/other").read_text() == "after 3\n"
    assert lab.ebbtide("logs", "job").stdout == "setup\none\ntwo\nafter 3\n"
    assert not traces(lab)


def test_the_python_that_is_asked_for_with_variables_from_a_file(lab):
    lab.write(".env", "LR=3e-4\nHF_TOKEN=made-up-token\n")
    source = """
    import os, shutil, subprocess, sys
    pip = subprocess.check_output(["pip", "--version"], text=True)
    print(sys.version_info[:2], "(python 3.9)" in pip, shutil.which("uv") is not None)
    print(*map(os.environ.get, ["LR", "HF_TOKEN", "WANDB_API_KEY"]), os.path.exists(".env"))
    """
    secrets = "{HF_TOKEN: {}, WANDB_API_KEY: {optional: true}}"
    spec = write_job(lab, "gcp", source, python="3.9", env_file=".env", secrets=secrets)

    text = lab.ebbtide("run", spec, env={"WANDB_API_KEY": None}).text

    assert "(3, 9) True True\n3e-4 *** None False\n" in text
    stored = (lab.home / "simulated/ledger.db").parent.glob("ledger.db*")
    assert not any(b"3e-4" in file.read_bytes() for file in stored)
