"""Where results go: `--output`, and standard output as a shell may set it up."""

import json
import os
import resource
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from commands import COMMAND, objects, sag
from made_up import add_run, won

GUESS = Path(__file__).parents[3] / "examples/guess.py"


@pytest.fixture(autouse=True)
def one_run(store, tmp_path, monkeypatch):
    add_run(store, [won() for _ in range(100)], name="木")
    monkeypatch.chdir(tmp_path)
    # Under a limit on file sizes, Python 3.11 would cache a module's bytecode cut short.
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setattr("sys.dont_write_bytecode", True)


@contextmanager
def disk_with_room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["export 1 --format csv", "report 1 --format csv"])
@pytest.mark.parametrize("name", ["runs.db", "runs.db-wal", "other.csv", "soft.csv", "hard.csv"])
def test_no_database_is_replaced_by_any_name(command, name):
    with closing(sqlite3.connect("other.csv")) as other:
        other.execute("CREATE TABLE theirs (x)")
    Path("soft.csv").symlink_to("runs.db")
    Path("hard.csv").hardlink_to("other.csv")
    before = Path(name).stat()
    assert "is a database" in sag(f"{command} --output {name}", status=2).stderr
    assert (Path(name).stat().st_ino, Path(name).stat().st_size) == (before.st_ino, before.st_size)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--output steps.parquet", "Cannot write a .parquet file. Give --output one of: .jsonl, .ndjson, .csv, "),
        ("--format csv --output steps.XLSX", "Cannot write a .XLSX"),
        ("--format jsonl --output steps.jsonl.gz", "Cannot write a .gz"),
        ("--output steps.html", "Add --episode"),
        ("--format csv --output steps.json", "would hold csv, and not JSON"),
        ("--format html --episode 0 --output page.JSON", "would hold html, and not JSON"),
        ("--output steps.TSV", "Add --format"),
        ("--output .", "Is a directory"),
        ("--output loop", "Too many levels"),
        pytest.param(f"--output {'x' * 300}", "too long", id="long name"),
    ],
)
def test_a_name_that_cannot_be_written_is_refused(flags, message):
    Path("loop").symlink_to("loop")
    before = set(Path().iterdir())
    assert message in sag(f"export 1 {flags}", status=2).stderr
    assert set(Path().iterdir()) == before


@pytest.mark.slow
@pytest.mark.parametrize("name", ["steps.TXT", "steps.log", "run.1"])
def test_a_harmless_suffix_gets_json_lines_and_one_line_that_says_so(name):
    wrote, notice = sag(f"export 1 --output {name}").stderr.splitlines()
    assert Path(name).read_text() == sag("export 1").stdout
    assert notice.startswith(f"{name} is JSON Lines")
    assert sag(f"export 1 --format jsonl --output {name}").stderr.splitlines() == [wrote]
    assert sag("export 1 --output steps.jsonl").stderr == "Wrote steps.jsonl.\n"


@pytest.mark.parametrize("flags", ["", "--format jsonl", "--episode 0"])
def test_a_json_file_holds_one_array(flags):
    assert sag(f"export 1 {flags} --output steps.json").stderr == "Wrote steps.json.\n"
    assert json.loads(Path("steps.json").read_text()) == objects(sag(f"export 1 {flags}"))


def test_a_report_in_another_format_is_refused_a_json_name():
    assert "not JSON" in sag("report 1 --format markdown --output report.json", status=2).stderr
    assert not Path("report.json").exists()


def test_a_link_is_followed_and_the_file_keeps_its_permissions():
    Path("private").touch(0o600)
    Path("link").symlink_to("private")
    sag("export 1 --output link")
    assert Path("link").is_symlink()
    assert (Path("private").read_text(), Path("private").stat().st_mode & 0o777) == (sag("export 1").stdout, 0o600)


def test_a_full_disk_leaves_the_earlier_file():
    Path("steps.jsonl").write_text("earlier work")
    before = set(Path().iterdir())
    with disk_with_room_for(40_000):
        refusal = sag("export 1 --output steps.jsonl", status=1)
    assert "Cannot write steps.jsonl" in refusal.stderr
    assert (Path("steps.jsonl").read_text(), set(Path().iterdir())) == ("earlier work", before)


@pytest.mark.slow
def test_a_full_disk_behind_standard_output_leaves_what_was_there():
    Path("all.jsonl").write_text("earlier work")
    with Path("all.jsonl").open("a") as appended, disk_with_room_for(40_000):
        ended = subprocess.run([COMMAND, "export", "1"], stdout=appended, stderr=subprocess.PIPE, text=True)
    assert (ended.returncode, len(ended.stderr.splitlines())) == (1, 1)
    assert "Make room" in ended.stderr
    assert Path("all.jsonl").read_text() == "earlier work"


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="only Linux has /dev/full")
@pytest.mark.parametrize("command", ["runs", "--version"])
def test_any_command_says_that_standard_output_is_full(command):
    with Path("/dev/full").open("w") as full:
        ended = subprocess.run([COMMAND, command], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (ended.returncode, len(ended.stderr.splitlines())) == (1, 1)
    assert "No space left on device" in ended.stderr


@pytest.mark.slow
def test_standard_output_is_utf_8_whatever_the_locale():
    legacy = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "木" in subprocess.check_output([COMMAND, "report", "1", "--format", "markdown"], env=legacy).decode()


@pytest.mark.slow
def test_the_warning_of_bitsandbytes_is_kept_off_the_terminal_and_a_users_is_not():
    names = ["bitsandbytes.backends.cpu.ops", "kernels._internals.hf_hub", "mine"]
    warns = f"import logging\nfor name in {names}: logging.getLogger(name).warning(name)"
    Path("world.py").write_text(f"{GUESS.read_text()}\n{warns}")
    ended = subprocess.run([COMMAND, "play", "--env", "world.py"], input="guess 1", capture_output=True, text=True)
    assert ended.stderr == "mine\n"
