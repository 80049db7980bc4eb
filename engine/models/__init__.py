"""Language models. Only `calls`, `chat`, `owner` and `tree` may be imported without bringing in torch."""
