"""Random draws that depend on a key alone."""

import random


def seeded(*key: object) -> random.Random:
    """A generator fixed by its key alone, so that no draw depends on what was drawn before it."""
    return random.Random("/".join(map(str, key)))
