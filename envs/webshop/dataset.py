"""What a run records about the shop it was played in."""

from envs.protocol import Dataset
from envs.webshop.nouns import Tagger
from envs.webshop.prices import PRICE_SEED

OFFICIAL_SIZES = range(1_175_000, 1_185_000)
OFFICIAL_HUMAN_GOALS = 12_087


def describe_dataset(catalogue_size: int, goal_kind: str, goal_count: int, tagger: Tagger) -> Dataset:
    caveats = []
    if goal_kind == "starter":
        caveats.append("The starter set is a made-up shop, so these are not WebShop scores.")
    elif catalogue_size not in OFFICIAL_SIZES or (goal_kind == "human" and goal_count != OFFICIAL_HUMAN_GOALS):
        caveats.append(
            f"This catalogue ({catalogue_size:,} products, {goal_count:,} goals) is not the full official one, "
            "so these are not WebShop scores."
        )
    if goal_kind == "synthetic":
        caveats.append("Scores on synthetic goals are not comparable with those on the benchmark's human goals.")
    facts = {
        "catalogue_size": catalogue_size,
        "goal_kind": goal_kind,
        "goal_count": goal_count,
        "price_seed": PRICE_SEED,
        "tagger": tagger.name,
    }
    return Dataset(facts, tuple(caveats))
