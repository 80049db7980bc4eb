import json
import shutil

import pytest
from transformers import AutoConfig, AutoModelForCausalLM

from engine.models.local import loading
from engine.models.local.loading import LocalModel
from envs.errors import BadInputError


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
