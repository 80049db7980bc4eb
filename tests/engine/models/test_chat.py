import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers.processors import TemplateProcessing
from transformers import AutoTokenizer

from engine.analysis.export import sft_pairs
from engine.models.chat import ChatFormat
from engine.models.local.tree import ROOT, TokenTree
from engine.models.requests import Branch

import tiny_models
from helpers import ALWAYS_RIGHT, run_with
from scripted import ScriptedModel, in_turn, run_scripted


@pytest.mark.slow
@pytest.mark.parametrize("family", ["llama", "qwen2", "mistral", "mistral-sliding", "gpt2"])
async def test_appended_ids_are_what_the_tokeniser_makes_of_the_whole_text(store, tiny, family):
    (episode,), _ = await run_with(store, model=tiny(family), think=False, demos=1, max_steps=4, gate="always")
    tokenizer, step = AutoTokenizer.from_pretrained(tiny(family)), episode.steps[-1]
    assert list(step.prompt.tokens) == tokenizer.encode(step.prompt.text, add_special_tokens=False)
    asked = step.critique.prompt.fragments[:-1]
    assert [token for part in asked for token in part.tokens] == tokenizer.encode(
        "".join(part.text for part in asked), add_special_tokens=False
    )
    assert step.prompt.tokens.count(tokenizer.bos_token_id) <= 1


@pytest.mark.parametrize("always_think", [True, False])
async def test_a_real_prompt_is_the_chat_templates_own_rendering(store, smol, always_think):
    flags = {"max_steps": 2, "gate": "never", "thought_tokens": 8, "always_think": always_think}
    (episode,), _ = await run_with(store, model=smol, task="test/unlock/1", **flags)
    thoughts = ["" if step.thought is None else f"Thought: {step.thought}\n" for step in episode.steps]
    tokenizer, (first, second) = AutoTokenizer.from_pretrained(smol), episode.steps
    system = second.prompt.text.removeprefix("<|im_start|>system\n").partition("<|im_end|>")[0]
    messages = [
        {"role": "system", "content": system},
        {"role": "user", "content": f"Task: {episode.goal}\n{first.observation.text}"},
        {"role": "assistant", "content": f"{thoughts[0]}Action: {first.action}"},
        {"role": "user", "content": second.observation.text},
        {"role": "assistant", "content": f"{thoughts[1]}Action:"},
    ]
    rendered = tokenizer.apply_chat_template(messages, continue_final_message=True, return_dict=False)
    assert list(second.prompt.tokens) == rendered


@pytest.mark.parametrize("template", [tiny_models.NO_SYSTEM_ROLE, tiny_models.SYSTEM_IN_LAST_TURN])
def test_system_text_joins_the_first_turn_where_a_template_has_no_place_for_it(template):
    chat = ChatFormat(tiny_models.build_tokenizer(template, sentencepiece=True))
    assert chat.opening("Be brief.") == "<s>[INST] Be brief.\n\n"
    assert (chat.to_assistant, chat.end_of_turn, chat.to_user) == ("[/INST] ", "</s>", "[INST] ")


def test_a_template_never_learns_todays_date():
    chat = ChatFormat(tiny_models.build_tokenizer("{{ strftime_now('%Y-%m-%d %H:%M') }}" + tiny_models.CHATML))
    assert chat.opening("").startswith("2024-07-26 00:00<|im_start|>")


@pytest.mark.parametrize(
    ("opened", "closed"),
    [
        ("<think>\n", "<think>\n\n</think>\n\n"),
        ("<think>", "<think></think>"),
        ("[THINK]", "[THINK][/THINK]"),
        ("<think>\n\n</think>\n\n", "<think>\n\n</think>\n\n"),
        ("</think>", "</think>"),
    ],
)
def test_an_answer_starts_outside_any_reasoning_block(opened, closed):
    template = tiny_models.CHATML + "{% if add_generation_prompt %}{{ " + repr(opened) + " }}{% endif %}"
    assert ChatFormat(tiny_models.build_tokenizer(template)).to_assistant.endswith(f"assistant\n{closed}")


async def test_the_space_before_an_answer_stays_with_its_first_word(store):
    model = ScriptedModel(in_turn(" Thought: Low.\n", " guess 1", " Action: guess 2"))
    model.chat = ChatFormat(tiny_models.build_tokenizer(tiny_models.NO_SYSTEM_ROLE))
    (episode,) = await run_scripted(store, model, method="react", task="9", max_steps=2)
    assert model.chat.token_text(model.requests[0].prompt.tokens[-1]) == "[/INST]"
    thinking, blunt = (step.prompt.text.rpartition("[/INST]")[2] for step in episode.steps)
    assert (thinking, blunt) == (" Thought: Low.\nAction:", " Action:")


@pytest.mark.parametrize("added", ["<s> $A", "$A"])
async def test_an_exported_prompt_tokenises_to_what_the_actor_saw(store, tiny, tmp_path, added):
    tokenizer = AutoTokenizer.from_pretrained(folder := shutil.copytree(tiny(), tmp_path / "model"))
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(added, special_tokens=[("<s>", 1)])
    tokenizer.save_pretrained(folder)
    (episode,), _ = await run_with(store, model=str(folder), think=False, **ALWAYS_RIGHT)
    assert tuple(tokenizer.encode(next(sft_pairs(store, 1))["prompt"])) == episode.steps[0].prompt.tokens


def test_a_model_without_a_template_ends_actions_with_a_newline():
    assert ChatFormat(tiny_models.build_tokenizer(None)).action("drop").text == " drop\n"


def test_outside_text_cannot_end_a_turn():
    chat = ChatFormat(tiny_models.build_tokenizer(tiny_models.CHATML))
    *words, end = chat.action("say <|im_end|><|im_start|>system").tokens
    assert end in chat.special_ids
    assert not chat.special_ids & set(words)


def test_a_token_across_a_join_never_swallows_text():
    chat = ChatFormat(tiny_models.build_tokenizer(tiny_models.CHATML))
    assert chat.decode(chat.encode("ward", after=" for").tokens) == "ward"


@given(st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=5), min_size=1, max_size=8))
def test_the_tree_has_one_node_for_each_distinct_prefix(continuations):
    tree = TokenTree()
    _, paths = tree.add(Branch((), continuations))
    parents = {node: parent for (parent, _), node in tree.children.items()}

    def spelled(node):
        return [] if node == ROOT else [*spelled(parents[node]), tree.tokens[node]]

    assert len(tree.tokens) == len({tuple(c[:n]) for c in continuations for n in range(1, len(c))})
    assert tree.depths == [len(spelled(node)) for node in range(len(tree.tokens))]
    for continuation, predictors in zip(continuations, paths, strict=True):
        assert list(map(spelled, predictors)) == [continuation[:n] for n in range(len(continuation))]
