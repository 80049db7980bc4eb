import pytest

from engine.config.options import build_settings
from envs.errors import BadInputError
from sag_tui.cli.inspector import _playable

from commands import sag
from inspecting import inspecting


@pytest.fixture
def small(write_data):
    return write_data([{"asin": f"B{n:09}", "category": "garden" if n % 2 else "beauty"} for n in range(5)])


@pytest.mark.slow
async def test_the_inspector_starts_on_the_goals_that_there_are(small, store):
    settings, notice = _playable(build_settings({"env": "webshop", "data": small, "method": "random"}))
    async with inspecting(lambda app: app.watch_live(settings, notice)) as person:
        await person.sees("only 5 such tasks", "Task: want")
    assert len(store.run(1).tasks) == 5


def test_looking_needs_no_count_but_a_score_does(small):
    shop = {"env": "webshop", "data": small}
    assert _playable(build_settings(shop | {"task_type": "garden"}))[0].episodes == 2
    assert "Task: want" in sag("play --env webshop --data", small, typed="").stdout
    assert "--episodes 5 or fewer" in sag("eval --env webshop --method random --data", small, status=2).stderr
    for asked in ({"episodes": 6}, {"split": "train"}):
        with pytest.raises(BadInputError, match="has 5 human goals"):
            _playable(build_settings(shop | asked))
