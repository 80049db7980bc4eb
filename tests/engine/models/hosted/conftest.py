import pytest

from engine.config.options import build_settings
from engine.models.hosted.calls import estimated_tokens
from engine.models.hosted.client import HostedModel

from fake_server import serving


@pytest.fixture
def server():
    with serving() as server:
        yield server


@pytest.fixture
async def hosted(server):
    made = []

    def make(**flags):
        given = {"method": "react", "model": "api:m", "api_base": server.base, "api_retries": 0}
        made.append(model := HostedModel("m", build_settings(given | flags), estimated_tokens))
        model.notices = set()
        model.on_notice = model.notices.add
        return model

    yield make
    for model in made:
        await model.close()
