"""Games made by TextWorld's `tw-make`."""
