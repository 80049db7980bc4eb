"""Run, watch and replay LLM agents that ask a critic only when they are unsure."""
