"""Some of a sweep's runs: a shard, or the group that is the baseline."""

import re
from collections.abc import Sequence

from engine.analysis.selection import without_seed
from engine.sweep.grid import Entry
from envs.errors import BadInputError, unknown_name


def shard_of(entries: Sequence[Entry], shard: str) -> list[Entry]:
    """Each arm is spread over the shards, but runs that build on one another stay together."""
    found = re.fullmatch(r"\s*([0-9]{1,6})\s*/\s*([0-9]{1,6})\s*", shard)
    if not found or int(found[1]) >= int(found[2]):
        raise BadInputError(f"--shard cannot be {shard!r}. Give I/N, counted from 0: of three, 0/3, 1/3 and 2/3.")
    family = {entry.name: {entry.name} for entry in entries}
    for entry in entries:
        joined = family[entry.name].union(*(family[source.name] for source in entry.sources.values()))
        family |= dict.fromkeys(joined, joined)
    by_arm = sorted(entries, key=lambda entry: entry.arm)
    heads = list(dict.fromkeys(min(family[entry.name]) for entry in by_arm))
    own = set(heads[int(found[1]) :: int(found[2])])
    return [entry for entry in entries if min(family[entry.name]) in own]


def baseline_of(entries: Sequence[Entry], wanted: str) -> str:
    """The name of a group or a run of the sweep, which may be given by its arm. Checked before anything is played."""
    groups = list(dict.fromkeys(without_seed(entry.name) for entry in entries))
    if wanted in groups or any(wanted == entry.name for entry in entries):
        return wanted
    own = list(dict.fromkeys(without_seed(entry.name) for entry in entries if entry.arm == wanted))
    if len(own) != 1:
        raise unknown_name("group of this sweep", wanted, own or groups)
    return own[0]
