"""Connect the roles that servers play."""

from collections.abc import Callable

from engine.core.method_table import find_method
from engine.core.records import Role
from engine.core.secrets import KEY_VARIABLE, own_key
from engine.core.servers import endpoint_of
from engine.core.settings import Settings
from engine.core.specs import Hosted
from engine.core.validation import changed
from engine.models.hosted.budget import Budget
from engine.models.hosted.chat import estimated_tokens
from engine.models.hosted.probing import HostedModel, Probe
from engine.models.hosted.server import Server
from envs.errors import BadInputError


def check_hosted(settings: Settings) -> None:
    for role in settings.hosted_roles:
        if endpoint_of(settings, role).address is None and not own_key():
            raise BadInputError(f"Set ${KEY_VARIABLE} for OpenAI's service, or name another server with --api-base.")


def connect(settings: Settings, count_tokens: Callable[[str], int] | None) -> tuple[Settings, dict[Role, HostedModel]]:
    """The hosted models, and the settings with what was found. `count_tokens` is that of a local actor."""
    budget, method, models = Budget(settings), find_method(settings.method), dict[Role, HostedModel]()
    if isinstance(actor := settings.actor_spec, Hosted):
        probe = Probe(Server("actor", settings, budget), actor.name, estimated_tokens, settings.tokenizer)
        insists = method.exact_because and f"--method {settings.method} {method.exact_because}, so it needs them."
        is_scored = method.scores_actions or method.exact_because or settings.scores == "exact"
        models["actor"] = probe.connect(settings.scores, insists) if is_scored else probe.unscored()
        settings = changed(settings, scores=models["actor"].scores)
    if isinstance(critic := settings.critic_spec, Hosted):
        is_self = settings.critic == "self"
        if is_self and settings.scores != "exact":
            # A chat reply names its action, so to score the actions as well would only cost more.
            settings = changed(settings, critic_choice="parse")
        # An actor's --tokenizer says nothing of a critic on another server.
        tokenizer = None if settings.critic_api_base else settings.tokenizer
        server = Server("critic", settings, budget)
        probe = Probe(server, critic.name, count_tokens or estimated_tokens, tokenizer, backbone=is_self)
        is_scored = settings.critic_choice == "score" or (is_self and settings.scores == "exact")
        models["critic"] = probe.connect(None, "Leave out --critic-choice.") if is_scored else probe.unscored()
    return settings, models
