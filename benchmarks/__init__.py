"""Speed measurements. Run one from the repository root, as in `python -m benchmarks.scoring --help`."""
