"""BabyAI-Text: minigrid's BabyAI rooms, told in sentences. Importing this package does not load minigrid."""

from envs.babyai.sentences import describe

__all__ = ["describe"]
