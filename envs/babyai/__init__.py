"""BabyAI-Text: minigrid's BabyAI rooms, told in sentences."""
