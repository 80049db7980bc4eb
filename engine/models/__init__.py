"""Language models. `calls`, `chat`, `hosted`, `hub`, `owner` and `tree` do not bring in torch; the rest do."""
