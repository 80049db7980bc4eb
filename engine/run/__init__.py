"""One run: starting episodes, the loop, resuming and branching."""
