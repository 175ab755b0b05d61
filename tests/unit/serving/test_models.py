import io
import os
import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbtide.infra.kubernetes.revision import Model, Revision
from ebbtide.jobs.runner import JobError
from ebbtide.jobs.serving import configmaps, model_digest
from ebbtide.jobs.serving.history import History
from ebbtide.spec.errors import SpecError


def revision(number):
    model = Model(version=1, digest=str(number), url="gs://b/m")
    return Revision(name="m", model=model, image="i", cpus=1, memory=1, gpus=0, batching=None)


def test_a_model_is_known_by_its_content_and_not_by_its_times(tmp_path):
    (tmp_path / "variables").mkdir()
    (weights := tmp_path / "variables/poids é").write_bytes(os.urandom(2_000_000))
    files = model_digest.local_files(tmp_path)
    parts = configmaps.pack(tmp_path, files)
    with tarfile.open(fileobj=io.BytesIO(b"".join(parts))) as archive:
        assert archive.extractfile("variables/poids é").read() == weights.read_bytes()
    assert len(parts) == 3 and max(map(len, parts)) < 2**20

    os.utime(weights, (1, 1))
    assert (model_digest.local_files(tmp_path), configmaps.pack(tmp_path, files)) == (files, parts)
    weights.write_bytes(b"retrained")
    assert model_digest.digest(model_digest.local_files(tmp_path)) != model_digest.digest(files)


def test_a_model_with_a_folder_that_cannot_be_read_is_refused(tmp_path, monkeypatch):
    (assets := tmp_path / "assets").mkdir()
    (assets / "vocabulary.txt").touch()
    scandir = os.scandir

    def denied(path):  # root may read a folder of any mode
        if path == str(assets):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", denied)
        with pytest.raises(SpecError, match="assets cannot be read: Permission denied"):
            model_digest.local_files(tmp_path)


def test_a_model_too_large_for_config_maps_is_refused_with_the_cure(tmp_path):
    with (tmp_path / "weights").open("wb") as file:
        file.truncate(33 << 20)
    with pytest.raises(SpecError, match=r"33 MB.*pvc://"):
        configmaps.require_small(tmp_path, ["weights"])


def test_the_highest_version_is_found_by_number():
    paths = ["9/saved_model.pb", "0010/saved_model.pb", "temp-11/saved_model.pb", "12"]
    assert model_digest.choose_version("gs://b", paths, None) == (10, "0010")
    assert model_digest.choose_version("gs://b", paths, 9) == (9, "9")


@pytest.mark.parametrize(
    ("paths", "version", "words"),
    [
        ([], None, "Export the model to gs://b/1"),
        (["saved_model.pb", "variables/variables.index"], None, "Name its parent"),
        (["1/saved_model.pb"], 2, "has no version 2. Use one of 1"),
        (["1/saved_model.pb", "2/variables/variables.index"], None, "b/2 has no saved_model.pb"),
    ],
)
def test_a_remote_folder_that_cannot_be_served_is_refused(paths, version, words):
    with pytest.raises(SpecError, match=words):
        model_digest.choose_version("gs://b", paths, version)


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.integers(0, 6), min_size=1, max_size=12))
def test_rollbacks_walk_back_through_the_distinct_versions_that_served(promoted):
    history, stored = History(), {}
    for number in promoted:
        history = history.serving(revision(number), going_back=False)
    stored["rollout"] = history.model_dump(mode="json")
    history = History.read(stored.get)
    served = [history.good]
    while history.earlier:
        history = history.serving(history.earlier[0], going_back=True)
        served.append(history.good)
    assert served == [revision(number) for number in dict.fromkeys(reversed(promoted))][:4]


def test_a_history_from_a_newer_release_is_not_guessed_at():
    with pytest.raises(JobError, match="Upgrade"):
        History.read({"rollout": {"format": 2}}.get)
