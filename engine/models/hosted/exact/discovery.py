"""Find out what kind of server this is, and the routes by which it might give exact scores."""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from engine.models.chat import ChatFormat
from engine.models.hosted.exact.calls import ExactModel
from engine.models.hosted.exact.completions import EchoRoute, VllmEchoRoute, VllmRoute
from engine.models.hosted.exact.llama_cpp import LlamaCppRoute
from engine.models.hosted.exact.route import Route
from engine.models.hosted.exact.sglang import SglangRoute
from engine.models.hosted.exact.tokenisers import llama_cpp_format, named_format
from engine.models.hosted.replies import HostedReply
from engine.models.hosted.server import Server
from envs.errors import BadInputError, RunError, unknown_name


class NoTokenizerError(BadInputError):
    pass


class _Card(BaseModel):
    """An entry of `/models`. vLLM and SGLang give an adapter a `parent`, and llama.cpp has `meta`."""

    id: str
    owned_by: str | None = None
    root: str | None = None
    parent: str | None = None
    max_model_len: int | None = None
    aliases: list[str] = []
    meta: dict[str, Any] | None = None


async def candidates(server: Server, name: str, tokenizer: str | None, *, backbone: bool) -> list[ExactModel]:
    """The best first, and none of them tried yet. With `backbone`, any adapter that `name` means is left off."""
    cards = _cards(await _get(server, "models"))
    kind = cards[0].owned_by if cards else None
    if kind == "llamacpp":
        return [await _llama_cpp(server, name, tokenizer, cards, backbone=backbone)]
    by_name = {card.id: card for card in cards}
    if kind in ("vllm", "sglang") and name not in by_name:
        raise unknown_name("model on this server", name, by_name)
    card = by_name.get(name, _Card(id=name))
    base = by_name.get(card.parent or "", card)
    adapter = None if base is card or backbone else name
    info = await _get(server, "/model_info") if kind == "sglang" else None
    offered = info.get("tokenizer_path") if isinstance(info, dict) else base.root
    given = server, _format(tokenizer, [offered, base.id]), base.id, adapter
    routes: dict[str, Sequence[Route]] = {
        "vllm": [VllmRoute(*given), VllmEchoRoute(*given)],
        "sglang": [SglangRoute(*given)],
    }
    others = [EchoRoute(*given), EchoRoute(*given, side_by_side=1, as_text=True)]
    facts = {"server": kind if kind in routes else None, "revision": None}
    return [ExactModel(route, facts, base.max_model_len) for route in routes.get(str(kind), others)]


async def _llama_cpp(
    server: Server, name: str, tokenizer: str | None, cards: Sequence[_Card], *, backbone: bool
) -> ExactModel:
    """It answers to any name. Its adapters have none, so each goes by its file's."""
    card = next((card for card in cards if name in (card.id, *card.aliases)), cards[0])
    properties, listed = await _get(server, f"/props?model={quote(card.id)}"), await _get(server, "/lora-adapters")
    try:
        adapters = {PurePath(one["path"]).stem: int(one["id"]) for one in listed or []}
        slots, positions = int(properties["total_slots"]), int(properties["default_generation_settings"]["n_ctx"])
        meta = card.meta or {}
        vocabulary, revision = int(meta["n_vocab"]), f"{meta['n_params']} parameters in {meta['size']} bytes"
    except (LookupError, TypeError, ValueError):
        raise RunError("llama-server has not said what it serves. Wait until it has loaded one model.") from None
    adapter = name.removesuffix(".gguf") if name.removesuffix(".gguf") in adapters else None
    if (adapters or len(cards) > 1) and not adapter and name not in (card.id, *card.aliases):
        raise unknown_name("model on this server", name, [*(one.id for one in cards), *adapters])
    chat = named_format(tokenizer) if tokenizer else llama_cpp_format(server, card.id, properties, vocabulary)
    shared = len(server.settings.hosted_roles) > 1 and not server.settings.critic_api_base
    route = LlamaCppRoute(
        server, chat, card.id, None if backbone else adapter, max(1, slots // (1 + shared)), vocabulary
    )
    if adapters:
        if shared and slots < 2:
            raise BadInputError("With adapters, the actor and the critic need a slot each. Give llama-server -np 2.")
        route.slots = cycle(range(server.role == "critic" and shared, slots, 1 + shared))
        route.options = {
            "lora": [{"id": number, "scale": float(one == route.adapter)} for one, number in adapters.items()]
        }
    return ExactModel(route, {"server": "llama.cpp", "revision": revision}, positions)


def _format(typed: str | None, names: Sequence[str | None]) -> ChatFormat:
    if typed:
        return named_format(typed)
    for name in filter(None, dict.fromkeys(names)):
        # A name with no slash, such as gpt2, may be a stranger's model on the Hub.
        if "/" in name:
            with suppress(BadInputError):
                return named_format(name)
    raise NoTokenizerError(f"no tokeniser goes by the name {names[-1]}, and --tokenizer gives none")


def _cards(listing: Any) -> list[_Card]:
    try:
        return list(map(_Card.model_validate, listing["data"]))
    except (ValidationError, LookupError, TypeError):
        return []


async def _get(server: Server, path: str) -> Any:
    """None if the server has no such page."""

    def read(body: str) -> HostedReply:
        with suppress(ValueError, RecursionError):
            return HostedReply(parsed=json.loads(body))
        return HostedReply()

    reply = await server.get(path, read)
    # A key may be allowed to ask a model, and not to list them.
    if reply.error and not reply.is_refusal and reply.status not in (401, 403):
        raise RunError(f"Cannot reach the hosted {server.role}: {server.explained(reply)}")
    return reply.parsed
