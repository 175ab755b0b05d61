"""The pod that lists a model's files."""

from types import SimpleNamespace

import pytest

from ebbtide.jobs.serving.analysis import CanaryFailedError
from ebbtide.jobs.serving.reader import read_files
from ebbtide.spec import from_dict


def test_a_reader_that_someone_deleted_is_reported():
    url = "pvc://models/digits"
    resources = {"cloud": "kubernetes"}
    spec = from_dict(
        {
            "kind": "serve",
            "name": "digits",
            "resources": resources,
            "model": {"name": "digits", "path": url},
        }
    )
    states = iter([{"status": {"phase": "Pending"}}, None])
    api = SimpleNamespace(
        create=lambda *_: None, get=lambda *_: next(states), delete=lambda *_, grace: None
    )
    pods = SimpleNamespace(api=api, raise_if_failed=lambda _: None)
    place, owner = SimpleNamespace(labels={}), SimpleNamespace(name="ebb-digits", references=[])

    with pytest.raises(CanaryFailedError, match=r"the pod ebb-digits-reader-\w+ was deleted"):
        read_files(spec, url, pods, place, owner, lambda _: None)
