"""What a registry's refusal of an image means for a job on GKE."""

import pytest

from ebbtide.infra.images import Answer
from ebbtide.jobs import image_check
from ebbtide.spec import from_dict


@pytest.mark.parametrize(
    ("image", "fields", "is_refused"),
    [
        ("ghcr.io/lab/train:1", {}, True),
        ("ghcr.io/lab/train:1", {"image_pull_secret": "registry"}, False),
        ("us-docker.pkg.dev/lab/images/train:1", {}, False),
    ],
)
def test_a_private_image_is_refused_unless_gke_may_have_a_login(
    monkeypatch, image, fields, is_refused
):
    monkeypatch.setattr(image_check, "look_up", lambda *_: Answer.DENIED)
    resources = {"cloud": "gke", "project": "lab"} | fields
    spec = from_dict(
        {"name": "job", "run": "true", "resources": resources, "container": {"image": image}}
    )
    warnings = []
    faults = list(image_check.image_faults(spec, None, {}, warnings.append))
    assert (len(faults), len(warnings)) == (is_refused, not is_refused)
    assert "is private" in str((faults + warnings)[0])
