import json
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from atif import Trajectory
from markdown_it import MarkdownIt

import sag_tui
from engine.core.records import Critique, Note

from commands import objects, sag
from helpers import ALWAYS_RIGHT, run_with

MARKUP = '<script>alert(1)</script><img src=//a.test/x> ![b](c) [d](e) `f` **g** | &amp; {{ 7 * 7 }} "h"'
OWN_TAGS = "html head meta title style body header main nav section aside h1 h2 p a b i strong span div br"
MARKDOWN_TAGS = "h1 h2 p strong em br blockquote table thead tbody tr th td"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def page_of(path):
    text = path.read_text(encoding="utf-8")
    return Page(text if path.suffix == ".html" else MarkdownIt("commonmark").enable("table").render(text))


@pytest.mark.parametrize(("suffix", "tags"), [("html", OWN_TAGS), ("md", MARKDOWN_TAGS)])
async def test_markup_in_any_text_stays_text(store, tiny, tmp_path, suffix, tags):
    (episode,), _ = await run_with(store, model=tiny(), **ALWAYS_RIGHT, max_steps=1)
    step, source = episode.steps[0], store.run(episode.run)
    texts = {name: f"{name}{MARKUP}" for name in ("goal", "seen", "thought", "act", "vote", "why", "last", "note")}
    lines = "\n# one\n- two\n1. three\n===\n\n    four\x1b]0;"
    seen = replace(step.observation, goal=texts["goal"], text=texts["seen"] + lines)
    changed = {
        "thought": texts["thought"],
        "action": texts["act"],
        "deliberation": [Note("<u>kind", texts["vote"])],
        "critiques": [Critique(texts["act"], texts["why"])],
    }
    copy = store.add_episode(
        store.add_run(source.settings, source.provenance, [episode.task]).id, episode.task, seen, 0
    )
    store.add_step(copy, replace(step, observation=seen, **changed), replace(seen, text=texts["last"]), "step_limit")
    sag("note last --episode 0 --step 0", texts["note"])

    sag("export last --episode 0 --output", path := tmp_path / f"episode.{suffix}")
    page = page_of(path)
    assert page.tags <= set(tags.split())
    assert all(link.startswith("#") for link in page.links) and "url(" not in page.text
    for text in [*texts.values(), "# one", "- two", "1. three", "four\\x1b]0;", "Out of steps"]:
        assert text in page.text
    assert f"{max(action.prob for action in step.scores):.1%}" in page.text


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["html", "md"])
def test_a_page_shows_the_rescue_once_one_is_known(tmp_path, suffix):
    sag("eval --method random --env planted:Corridor --episodes 6")
    lost = next(episode["episode"] for episode in sag_tui.episodes() if not episode["success"])
    sag(f"export last --episode {lost} --output", path := tmp_path / f"episode.{suffix}")
    assert "The rescue" not in page_of(path).text
    rescue = sag_tui.why(episode=lost)["episodes"][0]["rescue"]
    sag(f"export last --episode {lost} --output", path)
    assert (
        f'With "{rescue["action"]}" in place of "{rescue["replaces"]}" at step {rescue["step"]}' in page_of(path).text
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [("1", "Add --episode"), ("1 --episode 2", "no episode 2"), ("1 2 --episode 0", "for one run")],
)
def test_a_page_of_no_one_episode_is_refused(tmp_path, line, message):
    for _ in range(2):
        sag("eval --method expert --episodes 2")
    assert message in sag(f"export {line} --output", tmp_path / "page.html", status=2).stderr
    assert not (tmp_path / "page.html").exists()


def test_exports_take_several_runs_and_end_with_the_last_observation(store):
    sag("eval --method expert --episodes 2")
    sag("eval --method random --episodes 2 --max-steps 2 --task-type putnext")
    records = objects(sag("export 1 2"))
    for run, ending in [(1, "success"), (2, "step_limit")]:
        for number in range(2):
            steps = [one for one in records if (one["run"], one["episode"]) == (run, number)]
            seen = [*(one["observation"] for one in steps[1:]), store.episode(run, number).last_observation.text]
            assert [one["next_observation"] for one in steps] == seen
            assert {one["ending"] for one in steps} == {ending}
    assert objects(sag("export 1 2 --episode 1")) == [one for one in records if one["episode"] == 1]


async def test_trajectories_are_valid_atif_and_hold_the_episode(store, tiny, tmp_path):
    episodes, _ = await run_with(store, model=tiny(), **ALWAYS_RIGHT, episodes=2, max_steps=3)
    episodes += (await run_with(store, method="expert"))[0]
    written = objects(sag("export 1 2 --format atif"))
    for trajectory, episode in zip(map(Trajectory.model_validate, written), episodes, strict=True):
        task, *turns = trajectory.steps
        assert episode.goal in task.message and trajectory.extra["ending"] == episode.ending
        assert [turn.tool_calls[0].arguments["action"] for turn in turns] == [step.action for step in episode.steps]
        assert turns[-1].observation.results[0].content == episode.last_observation.text
        totals = trajectory.final_metrics
        assert totals.total_prompt_tokens + totals.total_completion_tokens == sum(step.tokens for step in episode.steps)

    for line, expected in [("1 2", written), ("1 --episode 1", written[1])]:
        sag(f"export {line} --format atif --output", tmp_path / "out.json")
        assert json.loads((tmp_path / "out.json").read_text()) == expected


@pytest.mark.parametrize("gate", ["sag", "never"])
async def test_a_page_names_the_gate_once(store, tiny, tmp_path, gate):
    await run_with(store, model=tiny(), critic="expert", gate=gate, max_steps=1)
    sag("export last --episode 0 --output", path := tmp_path / "episode.html")
    assert page_of(path).text.count(f"gate {gate}") == 1
