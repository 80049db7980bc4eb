import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from engine.core.records import Step
from engine.models.local import hub, loading
from engine.models.local.embedder import Embedder
from engine.models.local.loading import LocalModel, check_model
from envs.errors import BadInputError
from envs.protocol import Observation

from commands import sag


@pytest.fixture
def folder(tiny, tmp_path):
    return shutil.copytree(tiny(), tmp_path / "model")


def test_a_tokeniser_with_its_own_code_is_refused_without_a_question(folder, monkeypatch):
    config, questions = folder / "tokenizer_config.json", []
    custom = {"tokenizer_class": "Mine", "auto_map": {"AutoTokenizer": ["mine.Mine", None]}}
    config.write_text(json.dumps(json.loads(config.read_text()) | custom))
    monkeypatch.setattr("builtins.input", lambda question: questions.append(question) or "n")
    with pytest.raises(BadInputError, match="custom code"):
        LocalModel(str(folder), "cpu", "float32")
    assert questions == []


@pytest.mark.parametrize("head_size", [8, 32])
def test_the_caches_that_fit_follow_the_size_of_a_head(folder, monkeypatch, head_size):
    AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder, head_dim=head_size)).save_pretrained(folder)
    # Keys and values of 2 layers with 2 heads each, in float32, at 100 positions.
    one_cache = 2 * 2 * 2 * head_size * 4 * 100
    monkeypatch.setattr(loading, "free_bytes", lambda device: 10 * one_cache)
    assert LocalModel(str(folder), "cpu", "float32").caches_that_fit(100) == 5


def rewrite(folder, change):
    weights = change(load_file(folder / "model.safetensors"))
    save_file({name: one.clone() for name, one in weights.items()}, folder / "model.safetensors", {"format": "pt"})


def load(folder):
    check_model(str(folder))
    return LocalModel(str(folder), "cpu", "float32")


QUERY = "model.layers.1.self_attn.q_proj"


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda weights: {f"module.{name}": one for name, one in weights.items()}, "others such as module.lm_head"),
        (lambda weights: {name: one for name, one in weights.items() if "lm_head" not in name}, "lacks lm_head"),
        (lambda weights: weights | {f"{QUERY}.weight": torch.ones(32, 4)}, f"another shape to {QUERY}"),
        (lambda weights: weights | {f"{QUERY}.weight_scale": torch.ones(1)}, f"no place for {QUERY}"),
    ],
)
def test_a_checkpoint_that_does_not_load_whole_is_refused(folder, change, said):
    rewrite(folder, change)
    with pytest.raises(BadInputError, match=said):
        load(folder)


def test_a_head_that_is_not_used_does_no_harm(folder):
    rewrite(folder, lambda weights: weights | {"v_head.summary.weight": torch.ones(1, 32)})
    assert load(folder).slow_because is None


@pytest.mark.parametrize(
    ("gone", "present", "said"),
    [
        ("*", "adapter_config.json", "--adapter"),
        ("*", "m.Q4_K_M.gguf", "GGUF"),
        ("model.safetensors", "model.onnx", "ONNX"),
        ("model.safetensors", "consolidated.00.pth", "maker's own format"),
        ("model.safetensors", "model.safetensors", "git lfs pull"),
        ("model.safetensors", "model.safetensors.index.json", "missing or damaged.*lost.safetensors"),
        ("tokenizer*", "README.md", "(?i)tokeni[sz]er"),
    ],
)
def test_a_folder_that_holds_something_else_is_named_for_what_it_is(folder, gone, present, said):
    for file in folder.glob(gone):
        file.unlink()
    (folder / present).write_text(json.dumps({"metadata": {}, "weight_map": {"lm_head.weight": "lost.safetensors"}}))
    with pytest.raises(BadInputError, match=said):
        load(folder)


def test_a_file_is_not_a_model(folder):
    with pytest.raises(BadInputError, match="one file"):
        load(folder / "model.safetensors")


def test_a_tokeniser_made_from_nothing_is_refused(tiny, tmp_path):
    bare = shutil.copytree(tiny("qwen2"), tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(BadInputError, match="has no tokeniser"):
        load(bare)


def test_tokens_past_the_embeddings_are_refused_if_a_prompt_could_hold_them(folder):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["<spare>", "<image>"], special_tokens=True)
    tokenizer.save_pretrained(folder)
    load(folder)
    tokenizer.add_tokens(["cabinet"])
    tokenizer.chat_template = "<image>" + tokenizer.chat_template
    tokenizer.save_pretrained(folder)
    with pytest.raises(BadInputError, match="'<image>' and 1 more"):
        load(folder)


def test_a_folders_revision_follows_its_weights_and_template_and_nothing_else(folder, tiny):
    (folder / "optimizer.pt").write_text("state")
    assert hub.revision(str(folder)) == hub.revision(tiny())
    (folder / "chat_template.jinja").write_text("{{ messages }}")
    assert hub.revision(str(folder)) != hub.revision(tiny())


def test_a_run_is_not_resumed_on_other_weights(folder, store):
    sag("eval --method scored --no-think --demos 0 --episodes 1 --max-steps 1 --device cpu --model", folder)
    store.set_status(1, "interrupted")
    rewrite(folder, lambda weights: weights | {f"{QUERY}.weight": weights[f"{QUERY}.weight"] * 1.01})
    assert "used revision sha256:" in sag("eval --resume 1", status=2).stderr


def test_the_cache_tells_of_a_commit_and_of_a_download(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    repository = tmp_path / "models--a--b"
    for file in ["refs/main", "snapshots/c0ffee/config.json", "snapshots/old/model.safetensors", "blobs/x.incomplete"]:
        (repository / file).parent.mkdir(parents=True)
        (repository / file).write_text("c0ffee")
    assert (hub.revision("a/b"), hub.bytes_downloaded("a/b"), hub.bytes_downloaded("/no/such")) == ("c0ffee", 6, 0)
    (repository / "blobs/x.incomplete").unlink()
    assert not hub.is_downloaded("a/b")
    (repository / "snapshots/c0ffee/model.safetensors").touch()
    assert hub.is_downloaded("a/b")


def with_stages(folder, pooling, *more):
    stages = [{"type": f"sentence_transformers.models.{kind}", "path": kind} for kind in ("Pooling", *more)]
    (folder / "modules.json").write_text(json.dumps(stages))
    (folder / "Pooling").mkdir()
    (folder / "Pooling/config.json").write_text(json.dumps(pooling))
    return str(folder)


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_mean_tokens": True, "include_prompt": True}, lambda states: states.mean(0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda states: states[0]),
        ({"pooling_mode_lasttoken": True}, lambda states: states[-1]),
        ({"pooling_mode": "max"}, lambda states: states.max(0).values),
    ],
)
async def test_an_embedder_pools_as_its_config_says(folder, pooling, pool):
    texts, tokenizer = ["go forward", "turn left and right"], AutoTokenizer.from_pretrained(folder)
    encoder = AutoModelForCausalLM.from_pretrained(folder).model
    vectors = [pool(encoder(torch.tensor([tokenizer.encode(text)])).last_hidden_state[0]) for text in texts]
    step = Step(0, Observation("", "", ()))
    (similarity,) = await Embedder(with_stages(folder, pooling)).similarities(step, texts[0], texts[1:])
    assert similarity == pytest.approx(torch.cosine_similarity(*vectors, dim=0).item(), abs=1e-5)


def test_an_embedder_with_a_stage_that_would_be_left_out_is_refused(folder):
    with pytest.raises(BadInputError, match="Dense stage"):
        Embedder(with_stages(folder, {}, "Dense"))
