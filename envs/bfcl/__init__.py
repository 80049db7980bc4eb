"""The multi-turn base set of the Berkeley Function Calling Leaderboard."""
