"""Exact scores from a server: it is sent a local model's prompts as token ids, by a route for each kind of server."""
