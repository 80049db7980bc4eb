import pytest

from engine.config.options import build_settings
from engine.models.hosted.budget import Budget
from engine.models.hosted.chat import estimated_tokens
from engine.models.hosted.chat_client import ChatClient
from engine.models.hosted.server import Server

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
        settings = build_settings(given | flags)
        made.append(ChatClient("m", Server("actor", settings, Budget(settings)), estimated_tokens))
        return made[-1]

    yield make
    for model in made:
        await model.server.aclose()
