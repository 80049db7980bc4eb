import pytest

from engine.config.user_files import MAX_BYTES, read_toml
from envs.errors import BadInputError

CLEAN = 'max_steps = 5\nenv = "babyai"\n[grid]\nseed = [0, 1]\n'


def read(tmp_path, content):
    path = tmp_path / "a file.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_toml(path, "sweep file")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" = ", "\xa0=\xa0"),
        "\n\n" + CLEAN.replace("\n", " \t\n\n  "),
        CLEAN.replace("max_steps", "Max-Steps").replace("[grid]", "[ GRID ]").replace('"babyai"', '" babyai "'),
        f"# {'.' * 100} = a rule\n{CLEAN}",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == {"max_steps": 5, "env": "babyai", "grid": {"seed": [0, 1]}}


@pytest.mark.parametrize(
    ("content", "told"),
    [
        pytest.param("#" * (MAX_BYTES + 1), "larger than 256 KiB", id="large"),
        pytest.param("a = " + "[" * 9 + "]" * 9, "more than 8 deep", id="deep"),
        pytest.param("a = " + "[" * 100_000, "more than 8 deep", id="too deep to parse"),
        pytest.param("a." * 100_000 + "a = 1", "more than 8 deep", id="dotted key"),
        pytest.param("a = {b = 1, " + '"#".' * 50_000 + "a = 1}", "more than 8 deep", id="dotted key in a table"),
        pytest.param("a = " + "9" * 5000, "not valid TOML", id="long number"),
        pytest.param("a = 1\n\nb = two", "line 3", id="syntax"),
        pytest.param("a = 1\n\nb = \u201cx\u201d", "curly quotes.*b = \u201cx\u201d$", id="curly quotes"),
        pytest.param("a = 'x\u2019\n", "curly quotes", id="only the closing quote"),
        pytest.param("a = [\n'x',\n\u201ey\u201c]", "line 3.*curly quotes", id="German quotes in a list"),
        pytest.param("# \u201cx\u201d\nb = two", r"\)\. The line reads: b = two$", id="curly quotes in a comment"),
        pytest.param("max-steps = 1\nmax_steps = 2", "max_steps twice", id="twice"),
        pytest.param(CLEAN.encode("utf-16"), "not UTF-8", id="utf-16"),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, content, told):
    with pytest.raises(BadInputError, match=f"sweep file .*a file.toml.*{told}"):
        read(tmp_path, content)
