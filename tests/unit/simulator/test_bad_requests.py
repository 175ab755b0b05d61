"""Requests that the simulated OCI and Databricks refuse, and that leave nothing behind."""

import json

import pytest

from ebbtide.simulator.web import Request
from ebbtide.simulator.world import World


def post(world, path, body):
    request = Request("POST", path, {}, body=json.dumps(body).encode())
    request.headers["Authorization"] = f"Bearer {world.token}"
    response = world.answer(request)
    return response.status, response.body


@pytest.mark.parametrize(
    ("body", "status"), [({}, 400), ({"seconds": "soon"}, 400), ({"seconds": 60}, 200)]
)
def test_advancing_ocis_clock_takes_seconds(tmp_path, body, status):
    assert post(World(tmp_path, ["oci.plugin:Oci"]), "/_sim/oci/advance", body)[0] == status


def test_a_refused_submit_leaves_no_job_cluster(tmp_path):
    world = World(tmp_path, ["databricks.plugin:Databricks"])
    cluster = {
        "spark_version": "15.4.x-scala2.12",
        "node_type_id": "i3.xlarge",
        "num_workers": 1,
        "data_security_mode": "SINGLE_USER",
        "single_user_name": "another@example.com",
    }
    task = {"task_key": "job", "spark_python_task": {}, "new_cluster": cluster}
    status, body = post(world, "/api/2.2/jobs/runs/submit", {"tasks": [task]})
    assert status == 403, body
    assert world.store.all() == []
