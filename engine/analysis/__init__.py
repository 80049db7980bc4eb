"""What stored runs say: statistics and queries, as plain data."""
