"""ALFWorld's household tasks, played on its own engine."""
