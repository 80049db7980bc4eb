"""The actor and the critic at work: their prompts, their models and what they may read."""
