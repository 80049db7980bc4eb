"""Take the README's screenshot from the demo recordings."""

import asyncio
import re
from pathlib import Path

from sag_tui.inspector.app import Inspector

PICTURE = Path(__file__).parents[1] / "docs" / "inspector.svg"
KEYS = ["down", "enter", "enter", "c"]


async def main() -> None:
    app = Inspector(Path("unused.db"), Inspector.show_demo)
    async with app.run_test(size=(110, 36)) as pilot:
        await pilot.press(*KEYS)
        await pilot.pause()
        # Rich links a web font, which a README may not load.
        PICTURE.write_text(re.sub(r"@font-face \{.*?\}", "", app.export_screenshot(), flags=re.S), encoding="utf-8")


if __name__ == "__main__":
    asyncio.run(main())
