"""What would have happened: `why`, `calibrate`, and a step under an earlier adapter."""
