"""The agent and its records: models, gate, methods, episode loop, training and store."""
