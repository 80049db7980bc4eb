import pytest
from pydantic import ValidationError

from engine.configure import build_settings
from engine.settings import Settings
from envs.errors import BadInputError


def test_defaults_follow_the_benchmark_and_the_method():
    alfworld, babyai = build_settings({"env": "ALFWorld"}), build_settings({"method": "expert"})
    assert (alfworld.split, alfworld.max_steps, alfworld.delta, alfworld.sft_every) == ("valid_unseen", 50, 0.4, 10)
    assert (babyai.split, babyai.max_steps, babyai.delta, babyai.sft_every) == ("test", 30, 1.0, 0)


def test_a_splits_own_folder_names_the_split():
    assert build_settings({"env": "alfworld", "data": "games/train/"}).split == "train"


def test_flags_beat_the_file_and_the_file_beats_the_preset(tmp_path):
    config = tmp_path / "run.toml"
    config.write_bytes(b'\xef\xbb\xbfenv = "alfworld"\r\npreset = "paper"\r\nmax-steps = 7\r\ncooldown = 1\r\n')
    settings = build_settings({"cooldown": 0, "tau": None}, config)
    assert (settings.recent_demos, settings.max_steps, settings.cooldown, settings.tau) == (2, 7, 0, 0.3)


@pytest.mark.parametrize(("text", "message"), [("", "holds no settings"), ("env = babyai", "not valid TOML")])
def test_an_unusable_settings_file_is_refused(tmp_path, text, message):
    (tmp_path / "run.toml").write_text(text)
    with pytest.raises(BadInputError, match=message):
        build_settings({}, tmp_path / "run.toml")


def test_settings_are_immutable_and_survive_storage():
    settings = build_settings({"task_type": ["goto"], "data": "~/games", "critic": "Expert:0.8"})
    assert Settings.model_validate_json(settings.model_dump_json()) == settings
    with pytest.raises(ValidationError):
        settings.tau = 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"env": "alfwrld"}, "Did you mean 'alfworld'"),
        ({"method": "x"}, "Choose from: sag"),
        ({"taus": 1}, "Did you mean 'tau'"),
        ({"tau": 2.5}, "--tau cannot be 2.5: it should be less than or equal to 2"),
        ({"delta": float("nan")}, "--delta cannot be nan"),
        ({"gate": "random"}, "needs a probability"),
        ({"gate": "sag:1"}, "Unknown gate"),
        ({"critic": "expert:1.5"}, "needs a probability"),
        ({"split": "valid_unseen"}, "Choose from: test, train"),
        ({"task_type": ["go_to"]}, "Did you mean 'goto'"),
        ({"env": "alfworld", "data": "games/train", "split": "valid_seen"}, "folder above"),
        ({"critic": "api:"}, "name for a model"),
        ({"critic": "api:m", "max_cost": 1}, "needs both"),
        ({"critic": "api:m", "api_base": "localhost:8000"}, "not a URL"),
        ({"critic": "api:m", "api_base": "http://me:secret@localhost/v1"}, "no password"),
        ({"critic": "api:m", "critic_choice": "score"}, "gives no scores"),
        ({"api_base": "http://localhost/v1"}, "Add --critic api"),
        ({"name": "last"}, "another name"),
        ({"method": "random", "sft_every": 3}, "no model to train"),
        ({"critic_prompt": "nowhere.txt"}, "Cannot read the critic prompt"),
    ],
)
def test_bad_settings_name_the_cause(flags, message):
    with pytest.raises(BadInputError, match=message):
        build_settings(flags)
