import hashlib
import json
from pathlib import Path

import pytest

from mmsurg import UserError
from mmsurg.output_folder import LOG_FILE, OutputFolder


def write(text, command="predict", source="", **options):
    with OutputFolder("out", command, **options).writing("Smith.csv", source) as file:
        file.write_text(text)


def test_unchanged_results_are_replaced_and_logged_without_their_names():
    write("first", checkpoint="abc")
    write("second", checkpoint="def")
    assert Path("out/Smith.csv").read_text() == "second"
    log = Path("out", LOG_FILE).read_text()
    makers = {line["sha256"]: line["checkpoint"] for line in map(json.loads, log.splitlines())}
    assert makers[hashlib.sha256(b"second").hexdigest()] == "def" and "Smith" not in log


@pytest.mark.parametrize("cause", ["edit", "command", "source", "no log", "cut log", "link"])
def test_any_other_file_stays(cause):
    write("first")
    file, log = Path("out/Smith.csv"), Path("out", LOG_FILE)
    if cause == "edit":
        file.write_text("fixed")
    elif cause == "no log":
        log.unlink()
    elif cause == "cut log":
        log.write_text(log.read_text()[:-9])
    elif cause == "link":
        file.unlink()
        file.symlink_to("../on_a_disk_that_is_not_mounted.csv")
    before = file.lstat()
    with pytest.raises(UserError, match=r"overwrite out/Smith\.csv.*--out"):
        write("second", **{cause: "other"} if cause in ("command", "source") else {})
    assert (file.lstat().st_ino, file.lstat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert {*Path("out").iterdir()} <= {file, log}


def test_an_edit_during_the_work_is_kept():
    write("first")
    with pytest.raises(UserError), OutputFolder("out", "predict").writing("Smith.csv") as partial:
        partial.write_text("second")
        Path("out/Smith.csv").write_text("fixed")
    assert Path("out/Smith.csv").read_text() == "fixed"


def test_in_a_work_folder_each_edit_moves_to_a_subfolder(capsys):
    for edit in ("one", "two"):
        write("result", option=None)
        Path("out/Smith.csv").write_text(edit)
    OutputFolder("out", "predict").remove("Smith.csv")
    write("result", option=None)
    assert sorted(f.read_text() for f in Path("out").rglob("*.csv")) == ["one", "result", "two"]
    assert "moved to out/earlier_" in capsys.readouterr().err
    OutputFolder("out", "predict").remove("Smith.csv")
    assert not Path("out/Smith.csv").exists()
