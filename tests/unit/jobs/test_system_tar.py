import io
import os
import stat

import pytest

from ebbtide.jobs.supervisor import archive, system_tar

NAMES = ["a b", "-rf", "é漢", "new\nline", "back\\slash", "x" * 200, "deep/" * 40 + "file"]


@pytest.fixture
def packed(tmp_path):
    source = tmp_path / "source"
    for number, name in enumerate(NAMES):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(name)
        (source / name).chmod([0o444, 0o777, 0o600][number % 3])
    (source / "link").symlink_to("deep")
    (source / "sealed").mkdir(0o555)
    stream = io.BytesIO()
    archive.write(archive.walk(str(source), ""), stream)
    return stream.getvalue()


def described(folder):
    return {
        entry.name: (entry.status.st_mode, entry.link, entry.is_file and entry.signature[:2])
        for entry in archive.walk(str(folder), "", links="all")
    }


def test_it_gives_what_our_own_unpacking_gives_and_reads_no_further(tmp_path, packed):
    ours, theirs, stream = tmp_path / "ours", tmp_path / "theirs", io.BytesIO(packed + b"next")
    names = archive.extract(io.BytesIO(packed), str(ours), trusted=True)

    assert system_tar.suits(str(theirs))
    assert sorted(system_tar.extract(stream, len(packed), str(theirs))) == sorted(names)

    assert described(theirs) == described(ours)
    assert os.stat(theirs / "sealed").st_mode & stat.S_IWUSR
    assert stream.read() == b"next"
    assert not system_tar.suits(str(theirs))


def test_a_cut_stream_and_a_damaged_archive_are_told_apart(tmp_path, packed):
    (folder := tmp_path / "to").mkdir()
    with pytest.raises(EOFError):
        system_tar.extract(io.BytesIO(packed[:3000]), len(packed), str(folder))
    with pytest.raises(archive.ArchiveError, match="tar"):
        system_tar.extract(io.BytesIO(b"x" * 5_000_000), 5_000_000, str(folder))
