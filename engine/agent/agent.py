"""The models that a run's settings call for."""

import math
from collections import defaultdict
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Any

from engine.agent.context import Critic, EpisodeModels
from engine.agent.critics.function import FunctionCritic
from engine.agent.critics.model import ModelCritic
from engine.agent.critics.simulated import SimulatedCritic
from engine.agent.hosting import check_hosted, connect
from engine.core.cost import Bill, Bills
from engine.core.learning_rate import with_learning_rate
from engine.core.method_table import find_method
from engine.core.records import Adapter, Role
from engine.core.settings import Settings
from engine.core.specs import Expert, Function, Local
from engine.core.validation import changed
from engine.models.calls import ModelSession
from engine.models.drafts import Drafter
from engine.models.functions import UserFunction
from engine.models.hosted.probing import HostedModel
from engine.models.requests import CacheSlot
from envs.errors import BadInputError

if TYPE_CHECKING:
    from engine.models.local.embedder import Embedder
    from engine.models.local.loading import LocalModel

_USUAL_BATCH, _USUAL_CONTEXT = 8, 4096
Trunks = dict[Role, CacheSlot]


@dataclass(frozen=True)
class Agent:
    settings: Settings
    """With the model, device, dtype and kind of scores that were really chosen."""
    actor: "LocalModel | None" = None
    critic: "LocalModel | None" = None
    """The actor's own model, or another. Like `actor`, it is None where no weights are loaded for the role."""
    hosted: dict[Role, HostedModel] = field(default_factory=dict)
    embedder: "Embedder | None" = None
    functions: dict[str, UserFunction] = field(default_factory=dict)
    """The user's own gate and critic, by those names."""
    drafters: dict[Role, Drafter] = field(default_factory=lambda: defaultdict(Drafter))

    @property
    def warnings(self) -> list[str]:
        return [
            f"{model.name} takes the slow exact path, one full pass an action, because {model.slow_because}."
            for model in dict.fromkeys([self.actor, self.critic])
            if model and model.slow_because
        ]

    @property
    def batch_warnings(self) -> list[str]:
        cause = self._one_at_a_time_because()
        if cause is None or self.settings.batch == 1:
            return []
        return [f"With {cause}, each episode depends on all before it, so they are played one at a time."]

    def provenance(self, role: Role) -> dict[str, Any] | None:
        """The name and the revision of the role's model, if one plays it."""
        if role in self.hosted:
            is_own = role == "critic" and self.settings.critic != "self"
            return {"name": self.settings.critic if is_own else self.settings.model} | self.hosted[role].facts
        return model.provenance() if (model := self.actor if role == "actor" else self.critic) else None

    def batch(self) -> int:
        """How many episodes may be in play at once."""
        settings = self.settings
        if self._one_at_a_time_because():
            return 1
        if settings.batch:
            return settings.batch
        # A user's environment may not expect several copies of itself.
        if not settings.benchmark.built_in:
            return 1
        if "actor" in self.hosted:
            return min(_USUAL_BATCH, self.hosted["actor"].side_by_side)
        if self.actor is None or self.actor.slow_because:
            return 1
        caches = self.actor.caches_that_fit(min(settings.max_context, _USUAL_CONTEXT))
        return max(1, min(_USUAL_BATCH, caches // self._roles(self.actor)))

    def max_episodes(self) -> float:
        """How many episodes the devices can hold, as far as running out of memory has shown."""
        limited = [model for model in (self.actor, self.critic) if model and model.scheduler.max_caches]
        return min(
            (max(1, (model.scheduler.max_caches or 1) // self._roles(model)) for model in limited), default=math.inf
        )

    def _roles(self, model: "LocalModel") -> int:
        return [self.actor, self.critic].count(model)

    def _one_at_a_time_because(self) -> str | None:
        settings = self.settings
        if "experience" in find_method(settings.method).options and not settings.experience:
            return f"--method {settings.method} and no --experience"
        return "--recent-demos" if settings.recent_demos else "--max-cost" if settings.max_cost else None

    def episode_models(self, trunks: Trunks | None = None) -> EpisodeModels:
        """Fresh model sessions for a new episode. The branches of one episode share their `trunks`."""
        return EpisodeModels(
            actor=self._session("actor", trunks),
            critic=self._episode_critic(trunks),
            embedder=self.embedder,
            gate=self.functions.get("gate"),
        )

    async def activate(self, role: Role, adapter: Adapter | None) -> None:
        """Make this the role's adapter, in place of any that an earlier run left on the model."""
        if model := self.actor if role == "actor" else self.critic:
            await model.scheduler.work(model.network.activate, adapter, role)

    def charge_to(
        self, spent: Bills, on_billed: Callable[[Role, Bill], None], on_notice: Callable[[str], None]
    ) -> None:
        """Keep the hosted models' bills in a ledger that has `spent` on it already."""
        for budget in {model.server.budget for model in self.hosted.values()}:
            budget.charge_to(spent, on_billed)
        for model in self.hosted.values():
            model.server.on_notice = on_notice
            for notice in sorted(model.server.notices):
                on_notice(notice)

    def check_adapter(self, adapter: Adapter, role: Role) -> None:
        """Refuse an adapter that does not fit the role's model, by loading it. No episode may be in play."""
        if model := self.actor if role == "actor" else self.critic:
            model.network.activate(adapter, role)

    async def aclose(self) -> None:
        """Give up the hosted models' sockets. The agent can still be used."""
        for model in self.hosted.values():
            await model.server.aclose()

    def _episode_critic(self, trunks: Trunks | None) -> Critic | None:
        match self.settings.critic_spec:
            case Function():
                return FunctionCritic(self.functions["critic"])
            case Expert(reliability):
                return SimulatedCritic(reliability)
        return ModelCritic(session) if (session := self._session("critic", trunks)) else None

    def _session(self, role: Role, trunks: Trunks | None) -> ModelSession | None:
        settings, model = self.settings, self.actor if role == "actor" else self.critic
        if role in self.hosted:
            return self.hosted[role].session(settings.max_context)
        if model is None:
            return None
        session = model.session(role, settings.max_context, self.drafters[role] if settings.speculate else None)
        session.slot.trunk = None if trunks is None else trunks.setdefault(role, CacheSlot())
        return session


LoadedModels = dict[tuple[str, str, str, str | None], "LocalModel"]


def check_agent(settings: Settings) -> None:
    """Refuse a device or a model that will not load, without loading any."""
    method = find_method(settings.method)
    # Not a fault of the settings, since a sweep builds them before the run that they will name exists.
    if method.needs_experience and not settings.experience:
        raise BadInputError(
            f"--method {settings.method} trains its critic on a stored run. "
            "Play one on training tasks, and name it with --experience."
        )
    check_hosted(settings)
    if local_models(settings):
        from engine.models.local.loading import check_model, quieten_libraries, resolve_choices

        quieten_libraries(progress_bars=False)
        for name, _ in local_models(resolve_choices(settings)).values():
            check_model(str(name))


def load_agent(
    settings: Settings,
    on_load: Callable[[str, Settings], None] = lambda name, settings: None,
    *,
    progress_bars: bool = False,
    loaded: LoadedModels | None = None,
) -> Agent:
    """Blocks while models download and load, telling `on_load` before each. Those in `loaded` are used again."""
    functions = load_functions(settings)
    check_agent(settings)
    models: dict[str, LocalModel] = {}
    if local_models(settings):
        settings, models = _load_local(settings, on_load, progress_bars, {} if loaded is None else loaded)
    actor, embedder = models.get("actor"), None
    if "embedder" in find_method(settings.method).options:
        from engine.models.local.embedder import load_embedder

        embedder = load_embedder(settings.embedder)
    settings, hosted = connect(settings, (lambda text: len(actor.chat.encode(text).tokens)) if actor else None)
    settings = with_learning_rate(settings, actor.parameter_count) if actor else with_learning_rate(settings)
    return Agent(settings, actor, models.get("critic"), hosted, embedder, functions)


def _load_local(
    settings: Settings, on_load: Callable[[str, Settings], None], progress_bars: bool, loaded: LoadedModels
) -> tuple[Settings, dict[str, "LocalModel"]]:
    from engine.models.local.loading import LocalModel, quieten_libraries, resolve_choices

    quieten_libraries(progress_bars=progress_bars)
    settings, models = resolve_choices(settings, [key[:2] for key in loaded]), {}
    for role, (name, device) in local_models(settings).items():
        if (key := (str(name), device, settings.dtype, settings.quantize)) not in loaded:
            on_load(str(name), changed(settings, device=device))
            loaded[key] = LocalModel(*key)
        models[role] = loaded[key]
    return settings, models


def local_models(settings: Settings) -> dict[str, tuple[str | None, str]]:
    """The name and the device of each role's model, where its weights are loaded here."""
    specs = {"actor": settings.actor_spec, "critic": settings.critic_spec}
    devices = {"actor": settings.device, "critic": settings.critic_device or settings.device}
    return {role: (spec.name, devices[role]) for role, spec in specs.items() if isinstance(spec, Local)}


def load_functions(settings: Settings, only: Container[str] = ("gate", "critic")) -> dict[str, UserFunction]:
    """Import the user's own gate and critic, if the run has any."""
    imported: dict[str, ModuleType] = {}
    specs = {"gate": settings.gate_spec, "critic": settings.critic_spec}
    named = {role: spec.location for role, spec in specs.items() if isinstance(spec, Function) and role in only}
    return {role: UserFunction(location, role, imported) for role, location in named.items()}
