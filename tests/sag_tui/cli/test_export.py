import csv
import io
import json
from dataclasses import replace

import pytest

from engine.analysis.export import sft_pairs
from engine.core.prompt import Fragment, Prompt
from engine.store.adapters import every_starter, read_folder

from commands import objects, sag
from helpers import ALWAYS_RIGHT, run_with


def copy_with(store, episode, **changes):
    """Store the episode again as a new run's only one, with the same changes to each step."""
    source = store.run(episode.run)
    run = store.add_run(source.settings, source.provenance, [episode.task])
    copy = store.add_episode(run.id, episode.task, episode.steps[0].observation, 0)
    for step in episode.steps:
        ending = episode.ending if step is episode.steps[-1] else None
        store.add_step(copy, replace(step, **changes), step.observation, ending)
    return run.id


async def test_sft_pairs_are_the_scored_text_of_the_unsteered_successes(store, tiny):
    episodes, agent = await run_with(store, model=tiny(), **ALWAYS_RIGHT, episodes=4, max_steps=3)
    won, chat = [episode for episode in episodes if episode.ending == "success"], agent.actor.chat
    assert 0 < len(won) < len(episodes)
    assert objects(sag("export last --format sft")) == [
        {"prompt": step.prompt.text, "completion": chat.action(step.action).text}
        for episode in won
        for step in episode.steps
    ]
    assert not list(sft_pairs(store, copy_with(store, won[0], steered=True)))

    action, scored = "click[café 木]", won[0].steps[0].scores[0]
    tokens = chat.action(action).tokens
    texts = tuple(map(chat.token_text, tokens))
    scored = replace(scored, text=action, token_ids=tokens, token_texts=texts, token_logprobs=(0,) * len(tokens))
    pair = next(sft_pairs(store, copy_with(store, won[0], action=action, scores=[scored])))
    assert pair["completion"] == chat.action(action).text


@pytest.mark.parametrize(("form", "message"), [("sft", "no pairs to train on"), ("cvs", "Did you mean 'csv'")])
def test_a_refused_export_leaves_the_file_as_it_was(tmp_path, form, message):
    sag("eval --method expert --episodes 1")
    (tmp_path / "kept").write_text("earlier work")
    assert message in sag(f"export last --format {form} --output", tmp_path / "kept", status=2).stderr
    assert (tmp_path / "kept").read_text() == "earlier work"


@pytest.mark.parametrize("thought", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1"])
async def test_csv_keeps_formulas_as_text_and_numbers_as_numbers(store, tmp_path, thought):
    (episode,), _ = await run_with(store, method="expert", max_steps=2)
    copy_with(store, episode, thought=thought, outcome=replace(episode.steps[0].outcome, reward=-0.5))
    sag("export last --format csv --output", tmp_path / "steps.csv")
    with (tmp_path / "steps.csv").open(newline="") as stream:
        assert [(row["thought"], row["reward"]) for row in csv.DictReader(stream)] == [(f"'{thought}", "-0.5")] * 2


async def test_csv_spells_out_what_a_terminal_would_obey(store):
    (episode,), _ = await run_with(store, method="expert", max_steps=1)
    text = "\x1b]0;title\x07 \x9b2J \u202e\0 é\n"
    copy_with(store, episode, thought=text, observation=replace(episode.steps[0].observation, actions=(text,)))
    (row,) = csv.DictReader(io.StringIO(written := sag("export last --format csv").stdout))
    assert row["thought"] == "\\u001b]0;title\\u0007 \\u009b2J \\u202e\\u0000 é\n"
    assert json.loads(row["actions"])[0]["text"] == text
    assert all(map(str.isprintable, written.splitlines()))


async def test_csv_holds_what_jsonl_does(store, tiny):
    await run_with(store, model=tiny(), gate="random:0.5", critic="expert", max_steps=4, think=False)
    rows = list(csv.DictReader(io.StringIO(sag("export last --format csv --prompts").stdout)))
    records = objects(sag("export last --prompts"))
    assert {record["critic"] is None for record in records} == {True, False}
    for row, record in zip(rows, records, strict=True):
        assert row["critic_action"] == (record["critic"] or {}).get("action", "")
        assert (row["observation"], row["prompt"]) == (record["observation"], record["prompt"])
        assert all(json.loads(row[name]) == record[name] for name in ("actions", "entropy", "done", "prompt_ids"))


def test_a_csv_file_gets_csv_unless_a_format_is_named(tmp_path):
    sag("eval --method expert --episodes 1")
    sag("export last --output", file := tmp_path / "steps.CSV")
    assert file.read_text().startswith("run,episode,step,")
    sag("export last --format jsonl --output", file)
    assert file.read_text().startswith('{"run": 1,')


async def test_sft_pairs_that_trl_would_cut_are_announced_by_their_length(store, tiny, tmp_path):
    (episode,), _ = await run_with(store, model=tiny(), **ALWAYS_RIGHT)
    step = episode.steps[0]
    executed = next(action for action in step.scores if action.text == step.action)
    for length, said in [(1024, False), (1025, True)]:
        prompt = Prompt((Fragment(f"{length} tokens", (1,) * (length - len(executed.token_ids))),))
        copy_with(store, replace(episode, steps=[step]), prompt=prompt)
        told = sag("export last --format sft --output", tmp_path / "pairs.json").stderr
        assert ("has 1,025 tokens" in told, "max_length=None" in told) == (said, said)
        assert [pair["prompt"] for pair in json.loads((tmp_path / "pairs.json").read_text())] == [prompt.text]


@pytest.mark.parametrize("theirs", ["adapter_model.safetensors", "adapter_config.json", "config.json"])
def test_an_adapter_is_written_over_no_other_and_into_no_model(store, tmp_path, theirs):
    sag("eval --method expert --episodes 1")
    store.add_run(store.run(1).settings, {}, [], adapter := every_starter()[0])
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / theirs).write_text("the only copy")
    assert "another folder" in sag("export 2 --adapter-dir", tmp_path / "taken", status=2).stderr
    assert [file.read_text() for file in (tmp_path / "taken").iterdir()] == ["the only copy"]
    for _ in range(2):
        sag("export 2 --adapter-dir", tmp_path / "free")
        assert read_folder(tmp_path / "free") == adapter
