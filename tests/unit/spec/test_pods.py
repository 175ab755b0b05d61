"""What `check` says of a training spec on Kubernetes."""

import pytest

from ebbtide.spec import inspect, load

OWN, GKE, IMAGE = "cloud: kubernetes", "cloud: gke, project: p", "container: python:3.12\n"


@pytest.mark.parametrize(
    ("resources", "extra", "words"),
    [
        (OWN, "", "a pod needs an image"),
        (GKE, "", "a pod needs an image"),
        (OWN, IMAGE + "mounts: {/data: 'gs://b'}", "a pod may not mount a bucket"),
        (GKE, IMAGE + "mounts: {/data: 'pvc://data'}", "only your own cluster has claims"),
        ("cloud: gcp, project: p", "mounts: {/data: 'pvc://data'}", "only your own cluster"),
        (OWN, IMAGE + "mounts: {/data: 'pvc://Data'}", "is no folder of a claim"),
        (OWN, IMAGE + "mounts: {/data: 'pvc://data/../other'}", "is no folder of a claim"),
        (OWN, IMAGE + "links: {/data: data}", "only root can make this link"),
        (OWN, IMAGE + "inputs: {data: 'pvc://data'}", "pvc:// is not supported here"),
        (OWN, IMAGE + "scale_on: {event: busy, min: 2}", "nothing here can scale"),
        (f"{OWN}, node_selector: {{pool: a b}}", IMAGE, "is not a label's value"),
        (f"{OWN}, tolerations: 'team=ml:Never'", IMAGE, "NoSchedule"),
        (f"{OWN}, tolerations: [{{value: ml}}]", IMAGE, "a value needs its key"),
        (f"{OWN}, kubeconfig: missing", IMAGE, "missing does not exist"),
        (OWN, IMAGE + "queue: research", "It belongs under resources"),
    ],
)
def test_what_a_pod_cannot_do_is_refused(job, faults, resources, extra, words):
    (fault,) = faults(job(extra, resources))
    assert words in fault


@pytest.mark.parametrize(
    ("resources", "extra", "warning"),
    [
        (GKE, "num_nodes: 4\nidle_timeout: 10m", None),
        (f"{GKE}, autoscale: {{max: 9}}", "", "grows from zero to num_nodes"),
        (OWN, "max_cost: 5", "counts as free"),
        (f"{OWN}, price_per_hour: 2, run_as_user: 0", "max_cost: 5\nlinks: {/data: data}", None),
    ],
)
def test_what_would_have_no_effect_draws_a_warning(job, resources, extra, warning):
    report = inspect(job(IMAGE + extra, resources))
    assert report.faults == []
    assert [warning in str(each) for each in report.warnings] == ([True] if warning else [])


def test_sizes_and_taints_are_read_as_kubernetes_writes_them(job):
    given = f"{OWN}, cpus: 500m, memory: 512Mi, tolerations: ['team=ml:NoSchedule', spot]"
    (entry,) = load(job(IMAGE, given)).resources
    assert (entry.cpus, entry.memory) == (0.5, 0.5)
    assert [each.model_dump(exclude_none=True) for each in entry.tolerations] == [
        {"key": "team", "value": "ml", "effect": "NoSchedule"},
        {"key": "spot"},
    ]


def test_a_service_needs_a_path_or_an_image_and_takes_no_sizes_in_resources(write, faults):
    spec = "name: s\nkind: serve\nresources: {cloud: kubernetes}\nmodel: {name: m}\n"
    assert load(write(spec + "container: {image: registry.example/m:1}")).model.path is None
    (fault,) = faults(write(spec))
    assert "a container.image that holds the model" in fault
    (fault,) = faults(write(spec + "container: {image: m}"), "resources.memory=4")
    assert "use container.memory" in fault
