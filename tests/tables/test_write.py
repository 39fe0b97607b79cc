"""Writing never destroys the file that was there."""

from pathlib import Path

import pytest

from foldwise.tables._write import write_whole


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    path = tmp_path / "predictions.csv"
    write_whole(path, "old")

    def fill_the_disk(self, text, **_):
        self.write_bytes(text[:1].encode())
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        write_whole(path, "new")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
