"""From settings to a run that is ready to play. `eval`, the API and sweeps all start here."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass

from engine.agent.agent import Agent, load_agent
from engine.config.environment import choose_tasks, open_environment
from engine.config.sources import check_same_race
from engine.config.unused import unused_options
from engine.core.records import Run
from engine.core.references import ADAPTER_OPTIONS
from engine.core.settings import Settings
from engine.run.identity import check_same_data, check_same_world
from engine.run.resume import check_same_tasks
from engine.run.runner import Runner
from engine.run.threaded import closed_afterwards
from engine.store import Store
from envs.protocol import Environment, Task
from envs.registry import benchmark_name
from envs.webshop.nouns import require_tagger
from envs.webshop.tasks import STARTER_SPLITS

SlowWork = Callable[[], AbstractContextManager[Callable[[str, float], None]]]


def unreported() -> AbstractContextManager[Callable[[str, float], None]]:
    return nullcontext(lambda doing, share: None)


@dataclass(frozen=True)
class OpenRun:
    runner: Runner
    store: Store
    warnings: list[str]


@contextmanager
def open_tasks(settings: Settings, slow_work: SlowWork = unreported) -> Iterator[tuple[Environment, list[Task]]]:
    with ExitStack() as stack:
        with slow_work() as on_progress:
            environment = stack.enter_context(closed_afterwards(open_environment(settings, on_progress)))
            tasks = choose_tasks(settings, environment)
        yield environment, tasks


@contextmanager
def open_run(
    settings: Settings,
    open_store: Callable[[], Store],
    resumed: Run | None = None,
    *,
    load: Callable[[Settings], Agent] = load_agent,
    slow_work: SlowWork = unreported,
) -> Iterator[OpenRun]:
    """In the order that makes a mistake cheapest: bad tasks make no database, and a taken name loads no model."""
    with open_tasks(settings, slow_work) as (environment, tasks), closing(open_store()) as store:
        store.check_writable()
        _check_reward(settings)
        if resumed is None:
            store.check_name_is_free(settings.name)
            check_same_race(settings, tasks, store)
            if settings.against:
                check_same_world(store.run(settings.against))
        else:
            check_same_world(resumed)
            check_same_tasks(resumed, tasks)
            with slow_work() as on_progress:
                check_same_data(store, resumed, environment, on_progress)
        agent = load(settings)
        for option, role in ADAPTER_OPTIONS.items():
            if resumed is None and (name := getattr(settings, option)):
                agent.check_adapter(store.named_adapter(name, settings.env, role)[1], role)
        runner = Runner(agent, environment, tasks, store, resumed)
        unused = [] if resumed else unused_options(settings)
        warnings = [*agent.warnings, *unused, *agent.batch_warnings, *runner.run.caveats]
        yield OpenRun(runner, store, list(dict.fromkeys(warnings)))


def _check_reward(settings: Settings) -> None:
    """The shop would refuse at the first wrong purchase, after a model has loaded. The expert seldom makes one."""
    if (
        benchmark_name(settings.env) == "webshop"
        and settings.split not in STARTER_SPLITS
        and settings.method != "expert"
    ):
        require_tagger()
