"""Changing the adapter's weights, during a run or before it."""
