"""The fast path: cached contexts, and every action of every waiting episode in one pass."""

from collections.abc import Sequence
from itertools import chain, islice

import torch
from torch import Tensor

from engine.core.prompt import shared_length
from engine.core.records import AdapterSlot
from engine.core.segments import Pack
from engine.models.local.attention import Layout, PackedSequence
from engine.models.local.cache import KeyValueCache, PrefixCache
from engine.models.local.decoder import Player
from engine.models.local.devices import release_memory
from engine.models.local.logits import LogitRows, read
from engine.models.local.network import Network
from engine.models.local.projection import Projections
from engine.models.local.tree import TokenTree
from engine.models.requests import Reply, Request

# A pass this long already runs at full speed, so a longer one would only need more memory.
_FULL_PASS = 2048


class FastBackend:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._prefixes = PrefixCache()
        self._players: dict[int, Player] = {}

    def weights_version(self, adapter: AdapterSlot | None) -> int:
        return self._network.weights_version(adapter)

    @torch.inference_mode()
    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        version = self._network.select(requests[0].adapter)
        if version not in self._players:
            self._keep_only(*map(self.weights_version, (None, "actor", "critic", "trial")))
            decoder, projections = self._network.decoder, self._projections()
            self._players[version] = decoder.player(projections) if decoder and projections else self._own_layers
        replies: list[Reply] = []
        sequences: list[PackedSequence] = []
        readings: list[LogitRows] = []
        rows = 0
        for taken, request in enumerate(requests, 1):
            sequence, wanted = self._sequence(request, version, first_row=rows)
            sequences.append(sequence)
            readings += wanted
            rows += len(sequence)
            # A new prefix is computed before the next request is looked at, since that may well start with it too.
            is_new_prefix = sequence.past < len(request.prompt.prefix) - 1 or _extends_trunk(request)
            if is_new_prefix or taken == len(requests) or rows >= _FULL_PASS:
                replies += self._run(requests[len(replies) : taken], sequences, readings, version)
                sequences, readings, rows = [], [], 0
        return replies

    def predict(self, pack: Pack, *, checkpointed: bool = False) -> tuple[Tensor, int]:
        """The logits for a pack's targets, which gradients can flow through, and how many positions that took."""
        # Training needs the memory, and a player's stack of caches outlives the episodes that filled it.
        self._players.clear()
        sequences: list[PackedSequence] = []
        rows: list[int] = []
        for segment, shared in zip(pack.segments, pack.shared, strict=True):
            offset = sum(map(len, sequences)) - shared
            rows += [offset + target - 1 for target in segment.targets]
            sequences.append(PackedSequence(segment.tokens[:-1], past=shared))
        decoder, projections = self._network.decoder, self._projections()
        if decoder and projections:
            return decoder.logits(Layout(sequences), rows, projections, checkpointed=checkpointed), pack.positions
        self._network.set_checkpointing(checkpointed)
        return self._own_layers(Layout(sequences), rows), pack.positions

    def free_memory(self) -> None:
        self._keep_only()
        release_memory()

    def _keep_only(self, *versions: int) -> None:
        self._prefixes.keep_only(*versions)
        self._players = {version: player for version, player in self._players.items() if version in versions}

    def _projections(self) -> Projections | None:
        """What the lean decoder needs for the adapter that is on, or None if the model's own layers must run."""
        return self._network.decoder.projections(self._network.selected) if self._network.decoder else None

    def _sequence(self, request: Request, version: int, first_row: int) -> tuple[PackedSequence, list[LogitRows]]:
        slot, context = request.slot, request.prompt.tokens
        if slot.cache is None or slot.cache.weights_version != version:
            slot.cache = self._first_cache(request, version)
        if all(branch.tokens for branch in request.branches) and (tree := slot.cache.take_tree(context)):
            past = len(context)
        else:
            # The last token is computed even if it is cached, since its output is what predicts the next.
            tree, past = TokenTree(), slot.cache.reuse(context[:-1])
        nodes = [tree.add(branch) for branch in request.branches]
        shift = first_row + len(context) - past - tree.computed
        return PackedSequence(context, tree, slot.cache, past), [
            LogitRows(branch, tip + shift, [[node + shift for node in path] for path in paths])
            for branch, (tip, paths) in zip(request.branches, nodes, strict=True)
        ]

    def _first_cache(self, request: Request, version: int) -> KeyValueCache:
        trunk: KeyValueCache | None = request.slot.trunk.cache if request.slot.trunk else None
        if trunk and trunk.weights_version == version:
            return trunk.copy_of_start(shared_length(trunk.tokens, request.prompt.tokens))
        return self._prefixes.start_from(request.prompt.prefix, version)

    def _run(
        self, requests: Sequence[Request], sequences: list[PackedSequence], readings: list[LogitRows], version: int
    ) -> list[Reply]:
        # Only the rows that are read go through the vocabulary projection.
        rows = sorted({row for reading in readings for row in (reading.tip, *chain(*reading.paths))})
        logits = self._players[version](Layout(sequences), rows)
        predictions, replies = iter(read(logits, rows, readings)), []
        for request, sequence in zip(requests, sequences, strict=True):
            replies.append(Reply(list(islice(predictions, len(request.branches))), len(sequence)))
            request.slot.cache.holds(sequence.context, sequence.tree)
            self._prefixes.remember(request.prompt.prefix, request.slot.cache)
            if request.slot.trunk and _extends_trunk(request):
                request.slot.trunk.cache = request.slot.cache.copy_of_start(len(sequence.context))
            request.slot.trunk = None
        return replies

    def _own_layers(self, layout: Layout, rows: Sequence[int]) -> Tensor:
        network = self._network
        logits: Tensor = network.module(
            input_ids=network.tensor(layout.tokens)[None],
            position_ids=network.tensor(layout.positions)[None],
            # A list suits whichever card the last layer is on. accelerate would move a tensor to the first.
            logits_to_keep=list(rows),
            use_cache=False,
            layout=layout,
        ).logits
        return logits[0]


def _extends_trunk(request: Request) -> bool:
    trunk = request.slot.trunk
    return trunk is not None and (trunk.cache is None or len(trunk.cache.tokens) < len(request.prompt.tokens))
