"""JSON that any parser reads."""

import json


def strict_json(value: object) -> str:
    """With null for a number that is not finite, where Python would write NaN or Infinity."""
    try:
        return json.dumps(value, allow_nan=False)
    except ValueError:
        return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None))
