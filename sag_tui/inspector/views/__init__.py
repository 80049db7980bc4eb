"""What the panels show: pure functions from records to lines."""
