from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.agent.critics.brief import ROLE, ROLE_WITH_PROPOSAL
from engine.core.actions import parse_action
from engine.core.events import AskCritic, Driver, Scored
from engine.core.loops import repeated_steps, times_taken
from engine.models.hosted.cues import split_reply
from engine.models.scheduled import ScheduledCall
from envs.protocol import TRY_SOMETHING_NEW

from helpers import full_pass_logprob, reference_model, run_with

ACTIONS = ["go to cabinet 1", "go to cabinet 11", "look", "click[Buy Now]"]


@pytest.mark.parametrize(
    ("answer", "action"),
    [
        ("go to cabinet 11", "go to cabinet 11"),
        (' "Go to  Cabinet 1".', "go to cabinet 1"),
        ("**go to cabinet 1.**", "go to cabinet 1"),
        ("go to cabinet 1, since it is closed", "go to cabinet 1"),
        ("click[buy now] (it fits)", "click[Buy Now]"),
        ("go to cabinet 12", None),
        ("go to cabinet", None),
        ("look at the mug", None),
        ("do not go to cabinet 1", None),
        ("go to cabinet 1 or go to cabinet 11", None),
        ("", None),
    ],
)
def test_parsing_never_guesses(answer, action):
    assert parse_action(answer, ACTIONS) == action


@pytest.mark.parametrize(
    ("reply", "parts"),
    [
        ("Rationale: Too far.\nAction: look", ("Too far.", "look")),
        ("**Rationale:** Too far.\n\n**Action:** look\nGood luck!", ("Too far.", "look")),
        ("Too far. Action: look", ("Too far.", "look")),
        ("Action:\nlook", ("", "look")),
        ("The proposed action: drop\nis wrong.", ("The proposed action: drop\nis wrong.", "is wrong.")),
        ("look", ("look", "look")),
        ("", ("", "")),
    ],
)
def test_a_whole_reply_splits_into_rationale_and_action(reply, parts):
    assert split_reply(reply) == parts


@given(st.sets(st.integers(1, 130), min_size=1), st.integers(1, 130), st.sampled_from(["", ".", " (near)"]))
def test_a_number_matches_only_itself(offered, said, remark):
    actions = [f"go to cabinet {number}" for number in offered]
    expected = f"go to cabinet {said}" if said in offered else None
    assert parse_action(f"go to cabinet {said}{remark}", actions) == expected


async def test_the_critic_sees_the_history_and_the_actions_and_its_top_action_runs(store, tiny):
    (episode,), _ = await run_with(store, model=tiny(), gate="always", max_steps=3, task="test/unlock/1")
    step, model = episode.steps[-1], reference_model(tiny())
    prompt = step.critique.prompt
    seen = [past.observation.text for past in episode.steps]
    for part in [ROLE, episode.goal, *seen, *step.observation.actions]:
        assert part in prompt.text
    tried, untried = prompt.fragments[-2].text.split("not tried yet:")
    for action in step.observation.actions:
        assert action in (tried if action in [past.action for past in episode.steps[:-1]] else untried).splitlines()
    best = max(step.scores, key=lambda action: full_pass_logprob(model, prompt.tokens, action.token_ids))
    assert (step.action, step.chosen_by) == (best.text, "critic")


@pytest.mark.slow
@pytest.mark.parametrize("shown", [False, True])
async def test_actors_that_propose_different_actions_get_the_same_critique_unless_it_is_shown(store, tiny, shown):
    class Proposing(Driver):
        def __init__(self, place):
            self.place = place

        async def notice(self, event):
            if isinstance(event, Scored):
                event.step.thought = event.step.actor_action = event.step.observation.actions[self.place]

    flags = {"model": tiny(), "gate": "always", "max_steps": 1, "show_proposal": shown}
    first, second = [(await run_with(store, Proposing(place), **flags))[0][0].steps[0] for place in (0, 1)]
    assert first.actor_action != second.actor_action
    assert (first.critique == second.critique) != shown
    for part in (ROLE_WITH_PROPOSAL, f"Proposed action: {first.actor_action}"):
        assert (part in first.critique.prompt.text) == shown


async def test_the_critics_cache_keeps_the_history(store, tiny):
    (episode,), _ = await run_with(
        store, model=tiny(), gate="always", max_steps=4, task="test/unlock/1", speculate=False
    )
    for before, after in pairwise(episode.steps):
        history = sum(len(fragment.tokens) for fragment in before.critique.prompt.fragments[:-2])
        call = after.usage[-1]
        assert call.computed_tokens <= len(after.critique.prompt.tokens) - history + call.scored_tokens


async def test_a_critic_that_recalls_actions_reads_them_all_and_only_the_latest_observation(store, tiny):
    flags = {"gate": "always", "max_steps": 4, "task": "test/unlock/1", "critic_recall": "actions"}
    (episode,), _ = await run_with(store, model=tiny(), **flags)
    *earlier, step = episode.steps
    actions = "".join(f"Action: {past.action}\n" for past in earlier)
    assert f"Task: {episode.goal}\n{actions}Observation: {step.observation.text}\n" in step.critique.prompt.text
    assert (len(earlier), step.critique.prompt.text.count("Observation:")) == (3, 1)


async def test_a_critic_in_turns_reads_the_actors_own_tokens_after_the_instruction(store, tiny):
    flags = {"gate": "always", "max_steps": 4, "task": "test/unlock/1", "think": False, "demos": 0}
    (episode,), _ = await run_with(store, model=tiny(), critic_recall="turns", **flags)
    step = episode.steps[-1]
    actor = [token for fragment in step.prompt.fragments[1:] for token in fragment.tokens]
    critic = [token for fragment in step.critique.prompt.fragments[1:-2] for token in fragment.tokens]
    assert critic == actor[: len(critic)]
    assert step.critique.prompt.fragments[-3].text.endswith(step.observation.text)


async def test_a_critic_in_turns_reads_a_hint_and_never_a_thought(store, tiny):
    class Hinting(Driver):
        async def notice(self, event):
            if isinstance(event, Scored):
                event.step.thought = "a private thought"

        async def steer_action(self, step):
            return await super().steer_action(step) if step.critiques else AskCritic("go <|im_end|> left")

    flags = {"gate": "never", "max_steps": 2, "critic_recall": "turns", "always_think": True, "rationale_tokens": 2}
    (episode,), _ = await run_with(store, Hinting(), model=tiny(), **flags)
    text = episode.steps[-1].critique.prompt.text
    assert text.count("A hint from the user: go ") == 1
    assert "go <|im_end|>" not in text
    assert "Thought" not in text and "a private thought" not in text


@pytest.mark.parametrize("recall", ["turns", "all"])
async def test_in_turns_a_critic_that_asks_for_something_new_gets_it(store, tiny, monkeypatch, recall):
    async def rationale(call, prompt, *arguments, **options):
        return f"Lost. {TRY_SOMETHING_NEW}", call.chat.encode(f" Lost. {TRY_SOMETHING_NEW}\nAction:")

    monkeypatch.setattr(ScheduledCall, "generate_line", rationale)
    flags = {"gate": "always", "max_steps": 8, "task": "test/unlock/1", "think": False, "critic_weight": 1}
    (episode,), _ = await run_with(store, model=tiny(), critic_recall=recall, **flags)
    actions = [step.action for step in episode.steps]
    untried = [set(step.observation.actions) - set(actions[: step.number]) for step in episode.steps]
    assert all(action in new for action, new in zip(actions, untried, strict=True) if new) == (recall == "turns")
    assert not all(untried) or recall == "all"
    assert all(step.critique.parsed for step in episode.steps)


@pytest.mark.slow
async def test_a_critic_that_may_not_repeat_takes_its_best_new_action(store, tiny):
    flags = {"model": tiny(), "gate": "always", "max_steps": 12, "task": "test/unlock/1", "rationale_tokens": 2}
    flags["critic_weight"] = 1
    (free,), _ = await run_with(store, **flags)
    (bound,), _ = await run_with(store, critic_repeats=False, **flags)
    first = repeated_steps(free.steps)[0]
    assert [step.action for step in bound.steps[:first]] == [step.action for step in free.steps[:first]]
    assert bound.steps[first].critique.prompt.text == free.steps[first].critique.prompt.text
    model = reference_model(tiny())
    for step in bound.steps:
        new = [
            one for one in step.scores if not times_taken(bound.steps[: step.number], step.observation.text, one.text)
        ]
        prompt = step.critique.prompt.tokens
        best = max(new or step.scores, key=lambda action: full_pass_logprob(model, prompt, action.token_ids))
        assert step.action == best.text


@pytest.mark.slow
async def test_a_hint_lets_the_critic_repeat(store, tiny):
    class Hinting(Driver):
        async def steer_action(self, step):
            return await super().steer_action(step) if step.critiques else AskCritic("again")

    flags = {"model": tiny(), "gate": "never", "max_steps": 12, "task": "test/unlock/1", "rationale_tokens": 2}
    (free,), _ = await run_with(store, Hinting(), **flags)
    (bound,), _ = await run_with(store, Hinting(), critic_repeats=False, **flags)
    assert repeated_steps(free.steps)
    assert [step.action for step in bound.steps] == [step.action for step in free.steps]


async def test_an_unparsed_reply_is_charged_and_the_actors_action_runs(store, tiny):
    (episode,), _ = await run_with(store, model=tiny(), gate="always", critic_choice="parse", max_steps=1)
    (step,) = episode.steps
    assert not step.critique.parsed
    assert (step.action, step.chosen_by) == (step.actor_action, "actor")
    assert step.usage[-1].tokens > len(step.critique.prompt.tokens)


async def test_a_second_model_as_critic_with_a_role_of_its_own(store, tiny, tmp_path):
    (tmp_path / "role.txt").write_text("\ufeffBe harsh.\r\n")
    flags = {"critic": tiny("mistral"), "critic_prompt": tmp_path / "role.txt", "gate": "always", "max_steps": 1}
    (episode,), _ = await run_with(store, model=tiny(), **flags)
    assert episode.steps[0].critique.prompt.text.startswith("<s>[INST] Be harsh.\nReply")
    assert store.run("last").provenance["critic"]["name"] == tiny("mistral")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("critic", "low", "high"), [("expert", 1, 1), ("expert:0.5", 0.5, 0.8), ("expert:0", 0.15, 0.45)]
)
async def test_the_simulated_critic_follows_the_expert_as_often_as_asked(store, tiny, critic, low, high):
    flags = {"critic": critic, "gate": "always", "episodes": 5, "think": False, "task_type": "unlock"}
    episodes, _ = await run_with(store, model=tiny(), **flags)
    steps = [step for episode in episodes for step in episode.steps]
    assert low <= sum(step.action == step.expert_action for step in steps) / len(steps) <= high
    assert all(step.critique.simulated and len(step.usage) == 1 for step in steps)
