from contextlib import closing

import psutil
import pytest

from engine.store import Store


@pytest.mark.parametrize(
    ("mounts", "mode"),
    [
        ([("share", "nfs4")], "delete"),
        ([("share", "autofs"), ("share", "nfs4")], "delete"),
        ([("", "autofs"), ("share", "cifs")], "delete"),
        ([("share", "nfs4"), ("share", "ext4")], "wal"),
        ([("", "nfs4"), ("share", "tmpfs")], "wal"),
        ([("sha", "nfs4")], "wal"),
    ],
)
def test_wal_depends_on_the_mount_that_is_in_force(tmp_path, monkeypatch, mounts, mode):
    mount = psutil.disk_partitions(all=True)[0]
    listed = [mount._replace(mountpoint=str(tmp_path / point), fstype=kind) for point, kind in mounts]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)
    with closing(Store(tmp_path / "share/runs.db")) as store:
        assert store.query("PRAGMA journal_mode") == [{"journal_mode": mode}]
