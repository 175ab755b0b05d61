"""Typical SkyPilot and dstack tasks run after `ebbtide import`, with no edit."""

import contextlib
import json

import pytest

from ebbtide.infra.local import tools
from ebbtide.tests.support.clouds import traces
from ebbtide.tests.support.containers import PASSWORD, USER
from ebbtide.tests.support.lab import ISOLATED, Lab


def imported(lab, text):
    lab.home.mkdir(exist_ok=True)
    (lab.home / "config.yaml").write_text("clouds: {gcp: {project: lab}}")
    task = lab.write("task.yaml", text)
    assert "ebbtide import" in lab.ebbtide("run", task, code=2).stderr
    return lab.write("ebbtide.yaml", lab.ebbtide("import", task).stdout)


def test_a_skypilot_fine_tune_with_mounts(lab):
    buckets = lab.home / "simulator/buckets/gs"
    (buckets / "team-data/lines").mkdir(parents=True)
    (buckets / "team-data/lines/train.csv").write_text("1,3\n2,5\n3,7\n")
    (buckets / "team-models").mkdir()
    (buckets / "team-models/base.json").write_text("[1, 0]")
    lab.write(
        "tune.py",
        """
        import json, sys
        slope, bias = json.load(open("/base/base.json"))
        rows = [list(map(float, line.split(","))) for line in open("/data/train.csv")]
        for x, y in rows * int(sys.argv[1]):
            error = slope * x + bias - y
            slope, bias = slope - 0.05 * error * x, bias - 0.05 * error
        json.dump([round(slope, 2), round(bias, 2)], open(sys.argv[2], "w"))
        """,
    )
    spec = imported(
        lab,
        """
        resources:
          accelerators: {A10G:1, L4:1}
          use_spot: true
        workdir: .
        envs:
          BUCKET: team-results
          EPOCHS:
          HF_TOKEN:
        file_mounts:
          /base: gs://team-models
          /data: {source: gs://team-data/lines, mode: MOUNT}
          /checkpoints: {name: $BUCKET, mode: MOUNT_CACHED}
        setup: |
          python -c "import absent" 2> /dev/null
          if [ $? -ne 0 ]; then mkdir -p ~/installed; fi
        run: |
          cd ~/sky_workdir && ls ~/installed && mkdir -p /checkpoints/$SKYPILOT_TASK_ID
          python tune.py $EPOCHS /checkpoints/$SKYPILOT_TASK_ID/model.json
        """,
    )

    result = lab.ebbtide("run", spec, "--env", "EPOCHS=900", "--json", env={"HF_TOKEN": "made-up"})

    model = buckets / "team-results" / result.json["id"] / "model.json"
    assert json.loads(model.read_text()) == [2, 1]
    assert traces(lab) == []


@pytest.mark.xdist_group("containers")
def test_a_dstack_task_on_two_nodes_in_a_container(lab, podman):
    lab.env |= podman.env | {"REGISTRY_TOKEN": PASSWORD}
    lab.write(
        "share.sh", 'echo "rank $DSTACK_NODE_RANK of $DSTACK_NODES_NUM, $DSTACK_GPUS_NUM GPUs"'
    )
    spec = imported(
        lab,
        f"""
        type: task
        name: two_nodes
        nodes: 2
        image: {podman.publish("imported")}
        registry_auth:
          username: {USER}
          password: ${{{{ secrets.REGISTRY_TOKEN }}}}
        repos: [.]
        working_dir: /src
        commands:
          - |
            if [ $DSTACK_NODE_RANK = 0 ]; then
              echo "heard: $(nc -l -p $MASTER_PORT)"
            else
              until sh /src/share.sh | nc $DSTACK_MASTER_NODE_IP $MASTER_PORT; do sleep 0.2; done
            fi
          - test -f $DSTACK_WORKING_DIR/share.sh
        resources:
          gpu: 24GB:2
          shm_size: 1GB
        """,
    )

    assert "heard: rank 1 of 2, 4 GPUs" in lab.ebbtide("run", spec).text
    assert traces(lab) == podman.containers() == []


def test_a_skypilot_ray_cluster(tmp_path):
    tools.conda_program("pulumi-core", "pulumi")  # there is no network to install it from later
    with contextlib.closing(Lab(tmp_path)) as lab:
        lab.write(
            "main.py",
            """
            import os, ray
            ray.init(_node_ip_address=os.environ["SKYPILOT_NODE_IPS"].split()[0])
            rank = ray.remote(lambda: os.environ["SKYPILOT_NODE_RANK"])
            ranks = [rank.options(resources={f"rank{n}": 1}).remote() for n in (0, 1)]
            print("Tasks ran on", ray.get(ranks))
            """,
        )
        spec = imported(
            lab,
            """
            resources: {cpus: 4+}
            num_nodes: 2
            workdir: .
            envs:
              RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES: 100000000
              RAY_enable_worker_prestart: 0
            secrets: {RAY_AUTH_TOKEN: null}
            run: |
              head=$(echo "$SKYPILOT_NODE_IPS" | head -n1)
              own=$(echo "$SKYPILOT_NODE_IPS" | sed -n "$((SKYPILOT_NODE_RANK + 1))p")
              export RAY_ADDRESS=$head:6379
              node="--node-ip-address $own --resources {\\"rank$SKYPILOT_NODE_RANK\\":1}"
              if [ "$SKYPILOT_NODE_RANK" == 0 ]; then
                ray start --head --port 6379 --include-dashboard false --disable-usage-stats $node
                python main.py
              else
                until ray start --address $RAY_ADDRESS --disable-usage-stats $node; do sleep 5; done
              fi
            """,
        )
        token = {"RAY_AUTH_TOKEN": "made-up" * 9}
        limit = ["--set", "max_duration=10m"]

        result = lab.start("run", spec, "--json", *limit, program=ISOLATED, env=token).wait(0)

        assert "Tasks ran on ['0', '1']" in result.stderr and result.json["cleanup"] == "clean"
