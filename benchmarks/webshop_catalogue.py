"""Measure WebShop on a generated catalogue of the official size.

It needs about 10 GB in the temporary folder, which it empties again. Each phase runs in a fresh process, so that its
peak memory and its imports are its own.
"""

import argparse
import json
import os
import platform
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from envs.protocol import EnvOptions

OFFICIAL_HUMAN_GOALS = 12_087
VOCABULARY = 1_500_000
SEARCHES = 200
DEPARTMENTS = ("beauty", "electronics", "fashion", "garden", "grocery")
COMMONEST_WORDS = ("the", "and", "to", "of", "a", "for", "with", "is", "in", "you", "your", "it", "or", "can", "this")
ENDINGS = ("", "", "", "", "", "s", "ing", "ed")

Figures = dict[str, float]


class Prose:
    """Made-up words with the frequencies of real text: Zipf's law, and a steeper tail of rare names and codes."""

    def __init__(self) -> None:
        import numpy as np

        syllables = [consonant + vowel for consonant in "bcdfghklmnprstvz" for vowel in "aeiou"]
        stems = ("".join(parts) + "n" for length in (2, 3, 4) for parts in product(syllables, repeat=length))
        words = [stem + ENDINGS[rank % len(ENDINGS)] for rank, stem in zip(range(VOCABULARY), stems, strict=False)]
        self._words = np.array([*COMMONEST_WORDS, *words], dtype=object)
        ranks = np.arange(len(self._words)) + 2.7
        weights = 1 / (ranks * (1 + ranks / 20_000) ** 0.8)
        self._shares = (weights / weights.sum()).cumsum()
        self._random = np.random.default_rng(0)
        self._stock: list[str] = []
        self._used = 0

    def take(self, count: int) -> list[str]:
        if self._used + count > len(self._stock):
            ranks = self._shares[:-1].searchsorted(self._random.random(1_000_000))
            self._stock, self._used = self._words[ranks].tolist(), 0
        self._used += count
        return self._stock[self._used - count : self._used]

    def text(self, count: int) -> str:
        return " ".join(self.take(count))


def made_up_product(number: int, prose: Prose, dice: Random) -> dict[str, Any]:
    title = prose.take(dice.randint(8, 34))
    # A description comes back to the words of its title, as real ones do.
    description = [*prose.take(min(1500, int(dice.expovariate(1 / 150)))), *title] if dice.random() < 0.9 else []
    groups = dice.sample(("Color", "Size", "Style"), dice.choice((0, 0, 1, 1, 2)))
    price = dice.randint(3, 200)
    return {
        "asin": f"B{number * 7_919 % 10**9:09d}",
        "name": " ".join(title).title(),
        "full_description": " ".join(description),
        "small_description": [prose.text(dice.randint(10, 40)) + "." for _ in range(5)],
        "category": dice.choice(DEPARTMENTS),
        "query": prose.text(2),
        "product_category": " \N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK} ".join(prose.take(4)),
        "pricing": f"${price}.99" if dice.random() < 0.8 else f"${price}.99 - ${price + 9}.99",
        "customization_options": {
            group: [{"value": prose.text(2), "image": None} for _ in range(dice.randint(2, 12))] for group in groups
        },
        "images": [f"images/{number}-{view}.jpg" for view in range(6)],
    }


def generate(folder: Path, size: int) -> Figures:
    prose, dice = Prose(), Random(0)
    with_goals = set(dice.sample(range(size), min(size, OFFICIAL_HUMAN_GOALS)))
    entries: dict[str, Any] = {}
    human: dict[str, Any] = {}
    indexed_words = 0
    with (folder / "items_shuffle.json").open("w", encoding="utf-8") as file:
        for number in range(size):
            record = made_up_product(number, prose, dice)
            file.write(("," if number else "[") + json.dumps(record))
            indexed = (record["name"], record["full_description"], record["small_description"][0])
            indexed_words += sum(text.count(" ") + 1 for text in indexed if text)
            indexed_words += sum(1 + 2 * len(values) for values in record["customization_options"].values())
            attributes = [prose.text(2) for _ in range(dice.randint(1, 6))]
            entries[record["asin"]] = {"attributes": attributes}
            if dice.random() < 0.4:
                entries[record["asin"]] |= {"instruction": prose.text(10), "instruction_attributes": attributes[:2]}
            if number in with_goals:
                wish = " ".join([*record["name"].lower().split()[:6], prose.text(10)])
                human[record["asin"]] = [
                    {"instruction": wish, "instruction_attributes": attributes[:1], "instruction_options": []}
                ]
        file.write("]")
    (folder / "items_ins_v2.json").write_text(json.dumps(entries), encoding="utf-8")
    (folder / "items_human_ins.json").write_text(json.dumps(human), encoding="utf-8")
    return {"products": size, "indexed words a product": indexed_words / size, "data files, GB": gigabytes_in(folder)}


def build_index(folder: Path, size: int) -> Figures:
    from envs.cache import cache_folder
    from envs.webshop.environment import WebShop

    started = time.perf_counter()
    WebShop(EnvOptions("test", data=folder)).dataset()
    return {
        "indexing, s": time.perf_counter() - started,
        "indexing peak memory, GB": peak_gigabytes(),
        "cache, GB": gigabytes_in(cache_folder()),
    }


def reopen_and_search(folder: Path, size: int) -> Figures:
    started = time.perf_counter()
    from envs.webshop.environment import WebShop

    shop = WebShop(EnvOptions("test", data=folder, episodes=min(size, SEARCHES)))
    tasks = shop.tasks()[:SEARCHES]
    shop.reset(tasks[0].id)
    reopening = time.perf_counter() - started
    milliseconds = []
    for task in tasks:
        action = shop.reset(task.id).actions[0]
        started = time.perf_counter()
        shop.step(action)
        milliseconds.append(1000 * (time.perf_counter() - started))
    return {
        "reopening, s": reopening,
        "search median, ms": statistics.median(milliseconds),
        "search, second slowest, ms": sorted(milliseconds)[-2],
        "search slowest, ms": max(milliseconds),
        "which search that was": milliseconds.index(max(milliseconds)) + 1,
        "playing peak memory, GB": peak_gigabytes(),
    }


def reopen_synthetic(folder: Path, size: int) -> Figures:
    started = time.perf_counter()
    from envs.webshop.environment import WebShop

    shop = WebShop(EnvOptions("test", data=folder, goals="synthetic", episodes=1))
    shop.reset(shop.tasks()[0].id)
    seconds = time.perf_counter() - started
    return {"synthetic goals": shop.dataset().facts["goal_count"], "reopening with synthetic goals, s": seconds}


def gigabytes_in(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e9


def peak_gigabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--products", type=int, default=1_200_000)
    size = parser.parse_args().products
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    phases: list[Callable[[Path, int], Figures]] = [generate, build_index, reopen_and_search, reopen_synthetic]
    with TemporaryDirectory(prefix="webshop-benchmark-") as scratch:
        data = Path(scratch, "data")
        data.mkdir()
        os.environ["SAG_CACHE"] = str(Path(scratch, "cache"))
        for phase in phases:
            with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
                for name, figure in process.submit(phase, data, size).result().items():
                    print(f"{name:36}{figure:14,.{0 if isinstance(figure, int) else 2}f}", flush=True)


if __name__ == "__main__":
    main()
