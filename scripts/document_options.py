"""Write docs/options.md from the settings' fields."""

from pathlib import Path

from pydantic.fields import FieldInfo

from engine.core.settings import GROUPS, flags_of

PAGE = Path(__file__).parents[1] / "docs/options.md"
_OPENING = """\
# Run options

`eval` and `watch` take all of these as flags, a [settings file](commands.md#run-options) as keys, and the
[Python API](python.md) as arguments. `python -m scripts.document_options` writes this page from
`engine/core/settings.py`.
"""
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def page() -> str:
    lines = [_OPENING]
    for title, group in GROUPS.items():
        rows = [_row(name, field) for name, field in group.model_fields.items() if field.description]
        lines += [f"## {title}\n", "| Option | Default | Range | |", "| --- | --- | --- | --- |", *rows, ""]
    return "\n".join(lines)


def _row(name: str, field: FieldInfo) -> str:
    spelled = ", ".join(f"`{spelling}`" for spelling in flags_of(name))
    default = "" if field.is_required() or field.default in (None, ()) else field.default
    if isinstance(default, bool):
        default = "on" if default else "off"
    limits = [
        f"{sign} {getattr(one, key)}" for one in field.metadata for key, sign in _BOUNDS.items() if hasattr(one, key)
    ]
    return f"| {spelled} | {default} | {', '.join(limits)} | {field.description} |"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
