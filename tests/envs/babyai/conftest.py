import pytest

from envs.babyai.environment import BabyAI
from envs.protocol import EnvOptions


@pytest.fixture
def env():
    return BabyAI(EnvOptions(split="test"))
