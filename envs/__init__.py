"""The text worlds: one protocol, and one subpackage a benchmark."""
