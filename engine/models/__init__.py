"""Language models. Only `calls`, `chat`, `hub`, `owner` and `tree` may be imported without bringing in torch."""
