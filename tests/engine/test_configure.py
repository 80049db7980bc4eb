import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from engine.config.options import build_settings
from engine.core.settings import Settings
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


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("ab:,.0/ ~-", max_size=6), st.lists, max_leaves=3
)


@pytest.mark.slow
@given(st.dictionaries(st.sampled_from(list(Settings.model_fields)), ANYTHING, max_size=2))
def test_any_options_give_settings_that_can_be_stored_or_a_refusal(flags):
    try:
        settings = build_settings(flags)
    except BadInputError as refusal:
        assert str(refusal)
    else:
        assert Settings.model_validate_json(settings.model_dump_json()) == settings


@given(st.sampled_from(["\n", "\r\n", " \n\n  ", "\t\r\n"]), st.booleans(), st.sampled_from([str.upper, str.title]))
def test_a_settings_file_reads_the_same_however_it_was_saved(tmp_path_factory, line_end, marked, cased):
    flags = {"env": "alfworld", "method": "scored", "gate": "random:0.2", "task_type": "pick_two_obj_and_place"}
    lines = [f'{cased(key.replace("_", "-"))}  = " {cased(value)}"' for key, value in flags.items()]
    path = tmp_path_factory.getbasetemp() / "my settings.toml"
    path.write_bytes(line_end.join(lines).encode("utf-8-sig" if marked else "utf-8"))
    assert build_settings({}, path) == build_settings(flags)


def test_an_endless_file_is_refused_without_being_read():
    with pytest.raises(BadInputError, match="1,000,000 characters"):
        build_settings({"critic_prompt": "/dev/zero"})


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
        ({"tau": 2.5}, "--tau cannot be 2.5: it should be from 0 to 2"),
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
        ({"api_base": "http://localhost/v1"}, "Add --critic api"),
        ({"name": "last"}, "another name"),
        ({"method": "random", "sft_every": 3}, "no model to train"),
        ({"critic_prompt": "nowhere.txt"}, "Cannot read the critic prompt"),
    ],
)
def test_bad_settings_name_the_cause(flags, message):
    with pytest.raises(BadInputError, match=message):
        build_settings(flags)
