"""The Python API. Options are the command line's with underscores, and records are the dicts that it prints."""
