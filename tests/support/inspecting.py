"""Drive the inspector as a person would, and read what is on its screen."""

import asyncio
import os
from contextlib import asynccontextmanager
from pathlib import Path

from engine.config.options import build_settings
from sag_tui.inspector.app import Inspector

from helpers import QUICK


class Person:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def debugger(self):
        return self.app.screen.debugger

    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def until(self, condition):
        try:
            async with asyncio.timeout(60):
                while not condition():
                    await asyncio.sleep(0.01)
        except TimeoutError:
            raise AssertionError(f"Waited in vain, with this on the screen:\n{self.text()}") from None

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.text() for text in texts))

    async def press(self, *keys):
        """Press each key, and wait until a live screen has nothing more to do."""
        for key in keys:
            await self.pilot.press(key)
            await self.settle()

    async def type(self, text):
        await self.pilot.press(*text)
        await self.press("enter")

    async def settle(self):
        def idle():
            session = getattr(self.app.screen, "session", None)
            # A frame still to be drawn may bring a notice, which would replace the answer to the next key.
            if session and self.app.screen._redraw_due:
                return False
            return not session or not session.busy or (session.debugger.hold and not session.training)

        await self.pilot.pause(0)
        await self.until(idle)


def live(**flags):
    settings = build_settings(QUICK | flags)
    return lambda app: app.watch_live(settings)


@asynccontextmanager
async def inspecting(opening=None, size=(100, 40)):
    async with Inspector(Path(os.environ["SAG_DB"]), opening).run_test(size=size, notifications=True) as pilot:
        person = Person(pilot)
        await person.settle()
        yield person
