import csv
import io
import os
import re
import shlex
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from envs.protocol import Dataset
from sag_tui.cli import inspector
from sag_tui.reporting import FORMATS, report_on, write_report

from commands import objects, sag
from helpers import run_with
from inspecting import inspecting
from made_up import add_run, lost, step, won

TEXT_FORMATS = [form for form in FORMATS if form not in ("pdf", "png")]
AWKWARD = r"=[/b] <img src=x> *a* _b_ `c` | $d$ \input{e} 5% & --f"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.texts.append(data)


def report(store, form, *runs, **options):
    stream = io.StringIO()
    write_report(report_on(store, runs, **options), form, stream)
    return stream.getvalue()


@pytest.mark.slow
def test_json_extends_what_eval_prints_and_csv_holds_the_same():
    (expert,), (chance,) = (objects(sag(f"eval --json --episodes 3 --method {it}")) for it in ("expert", "random"))
    (findings,) = objects(sag("report 1 last --json"))
    rows = csv.DictReader(io.StringIO(sag("report 1 2 --format csv").stdout))
    for summary, run, row in zip([expert, chance], findings["runs"], rows, strict=True):
        assert summary.pop("by_task_type").keys() == run["by_task_type"].keys()
        assert summary.items() <= run.items()
        assert [float(row[f"success_interval.{end}"]) for end in ("low", "high")] == run["success_interval"]
    assert float(row["pair.p_value"]) == findings["pairs"][0]["p_value"]


@pytest.mark.parametrize("form", TEXT_FORMATS)
def test_every_format_carries_every_warning(store, form):
    add_run(store, [won(), lost(), won(step(steered=True))], critic="expert:0.8", dataset=Dataset(caveats=("Toys.",)))
    add_run(store, [("error", [step()])], max_steps=9, split="train", status="interrupted")
    text = report(store, form, 1, 2)
    words = " ".join((" ".join(Page(text).texts) if form == "svg" else text).split())
    for warning in ["Different tasks", "Different data", "Different step caps", "is simulated", "Toys."]:
        assert warning in words
    for warning in ["unfinished (interrupted)", "an error ended 1", "a person steered 1"]:
        assert warning in words


@pytest.mark.parametrize("form", TEXT_FORMATS)
def test_runs_with_nothing_to_measure_show_no_made_up_figures(store, form):
    runs = [
        add_run(store, [lost(step(entropy=None, expert=None, tokens=0))]),
        add_run(store, [lost(step(expert=None))], tau=1),
        add_run(store, [won(step(margin=float("inf")))], tau=2),
        add_run(store, [], name="empty"),
    ]
    text = report(store, form, *runs, baseline=1, reference=4)
    assert "no episode counts" in " ".join(text.split())
    assert not re.search(r"\b(None|nan|NaN|inf|Infinity)\b", text)


def test_outside_text_stays_text(store):
    add_run(store, {AWKWARD: lost(step(AWKWARD))}, name="red\x1b[31m")
    add_run(store, {AWKWARD: won()}, name=AWKWARD, tau=1)
    texts = {form: report(store, form, 1, 2) for form in TEXT_FORMATS}
    assert not any("\x1b" in text for text in texts.values())
    assert f"task: {AWKWARD}," in texts["terminal"]
    for html in (texts["html"], texts["svg"], MarkdownIt().enable("table").render(texts["markdown"])):
        page = Page(html)
        assert AWKWARD in page.texts
        assert not page.tags & {"img", "em", "script", "link"}
        assert all(link.startswith("#") for link in page.links)
    assert list(csv.DictReader(io.StringIO(texts["csv"])))[1]["name"] == f"'{AWKWARD}"
    assert r"\textbar{} \$d\$ \textbackslash{}input\{e\} 5\% \& -{}-f & gained" in texts["latex"]


def test_the_terminal_loses_no_figure_at_80_columns(store, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    asked = step("up", entropy=0.9, critic="left", tokens=123_456)
    for seed in range(2):
        add_run(
            store,
            [won(asked), lost(step("up"))],
            name=f"a-rather-long-name-for-a-run-{seed}",
            seed=seed,
            critic_budget=0.2,
        )
    text = report(store, "terminal", 1, 2, baseline=1, reference=1)
    assert max(map(cell_len, text.splitlines())) <= 80
    assert "…" not in text
    assert all(figure in text for figure in ("9.5-90.5", "61.7k", "efficiency", "budget", "50.0% ± 0.0%"))


def test_runs_at_one_point_each_have_a_label_of_their_own(store):
    runs = [add_run(store, [won(), lost()], name=f"_arm-{number}", tau=number / 4) for number in range(5)]
    texts = ElementTree.fromstring(report(store, "svg", *runs)).iterfind(".//{*}text")
    assert len({(label.attrib["x"], label.attrib["y"]) for label in texts if label.text.startswith("_arm-")}) == 5


@pytest.mark.slow
async def test_a_flipped_tasks_command_opens_it(store, monkeypatch):
    await run_with(store, method="random", episodes=3, max_steps=8, task_type="goto")
    await run_with(store, method="expert", episodes=3, max_steps=8, task_type="goto", order_seed=1)
    flip = objects(sag("report 1 2 --json"))[0]["pairs"][0]["flipped"][0]
    command = re.search("win +sag-tui (.*)", sag("report 1 2").stdout)[1]
    openings = []
    monkeypatch.setattr(inspector, "require_terminal", lambda: None)
    monkeypatch.setattr(inspector, "open_inspector", lambda db, opening: openings.append(opening))
    sag("", *shlex.split(command), "--step", 1)
    async with inspecting(*openings) as person:
        await person.sees(f"Task: {flip['goal']}", "Step 1 ·")
        assert person.app.screen.moment.episode.task.id == flip["task"]
        await person.press("escape")
        await person.sees("Run 2", "Episodes: 3 of 3")


def test_commands_name_a_database_that_is_not_the_default(store, monkeypatch):
    add_run(store, [lost(step(), step("up"))])
    monkeypatch.delenv("SAG_DB")
    assert f"sag-tui replay 1 --episode 0 --step 1 --db {store.path}\n" in report(store, "terminal", 1)


@pytest.mark.parametrize(
    ("name", "start"), [("r.HTML", "<!doctype"), ("r.tex", r"\documentclass"), ("r.md", "# 1 run")]
)
def test_the_outputs_suffix_implies_the_format(store, tmp_path, name, start):
    add_run(store, [won()])
    assert sag("report 1 --output", tmp_path / name).stdout == ""
    assert (tmp_path / name).read_text().startswith(start)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("report 9 --output kept.svg", "no run '9'"),
        ("report 1 --baseline nobody", "no run 'nobody'"),
        ("report 1 --output kept.svg", "nothing to plot"),
        ("report 1 --format htm", "Did you mean 'html'"),
        ("report 1 --format csv --json", "not both"),
        ("report 1 --output r.rst", "Add --format"),
        ("report 1 --format html --output r.pdf", "r.pdf would hold html"),
        ("report 1 --output r.docx", "Cannot write a .docx"),
        ("report 1 --table results --output r.pdf", "holds plots"),
        ("report 1 --output other.md --output kept.svg", "nothing to plot"),
        ("report 1 --output no/folder.md", "Cannot write"),
        ("report 1 --json --output runs.db", "is a database"),
        ("replay --episode 0", "needs a run"),
        ("replay 1 --episode 5", "no episode 5"),
        ("replay 1 --episode 0 --step 1", "no step 1"),
    ],
)
def test_bad_input_names_the_fix_and_empties_no_file(store, tmp_path, monkeypatch, line, message):
    add_run(store, [won(step(steered=True))])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kept.svg").write_text("earlier work")
    assert message in sag(line, status=2).stderr
    assert (tmp_path / "kept.svg").read_text() == "earlier work"


@pytest.mark.slow
def test_a_report_imports_nothing_heavy(store):
    add_run(store, [won()])
    command = [sys.executable, "-X", "importtime", "-m", "sag_tui", "report", "1", "--db", os.environ["SAG_DB"]]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {row.rpartition("|")[2].strip() for row in log.splitlines()}
    assert "engine.analysis.findings" in imported
    assert not imported & {"torch", "textual"}


def test_a_small_run_gets_its_answer_first_and_no_figure_that_it_cannot_support(store):
    add_run(store, [won(step(critic="right", entropy=0.9, expert="right"), step()), won(), lost()], name="few")
    lines = sag("report few").stdout.splitlines()
    assert lines[1] == "few won 2 of 3 (67%; the 95% interval is 21% to 94%)."
    assert "--gate never" in lines[2]
    assert not any(left_out in line for line in lines for left_out in ("AUROC", "Success against", "by tau"))
    assert "0.3" in sag("report few --table tau").stdout
