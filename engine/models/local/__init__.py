"""A Hugging Face model in this process: loading, caches, attention and adapters."""
