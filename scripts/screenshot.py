"""Take the README's screenshots from the demo recordings."""

import asyncio
import re
from pathlib import Path

from sag_tui.inspector.app import Inspector

DOCS = Path(__file__).parents[1] / "docs"
PICTURES = {
    "inspector.svg": (["down", "down", "enter", "enter", "c", "c", "c"], (110, 36)),
    "rescue.svg": (["enter", "w"], (100, 26)),
}


async def main() -> None:
    for name, (keys, size) in PICTURES.items():
        app = Inspector(Path("unused.db"), Inspector.show_demo)
        async with app.run_test(size=size) as pilot:
            await pilot.press(*keys)
            await pilot.pause()
            # Rich links a web font, which a README may not load.
            picture = re.sub(r"@font-face \{.*?\}", "", app.export_screenshot(), flags=re.S)
            (DOCS / name).write_text(picture, encoding="utf-8")


if __name__ == "__main__":
    asyncio.run(main())
