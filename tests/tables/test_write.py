"""Writing never destroys the file that was there."""

import pytest

from foldwise.tables._write import writing_whole


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "predictions.csv"
    path.write_text("old")

    def fill_the_disk():
        with writing_whole(path) as file:
            file.write("new")
            raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        fill_the_disk()
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
