"""`sag-tui why`."""

from contextlib import closing
from functools import partial
from typing import Annotated, Any

import typer

from engine.core.settings import BRANCH_OPTIONS
from sag_tui.cli.opening import MAX_COST_HELP, play_aloud
from sag_tui.cli.options import DbOption, JsonOption, RunArgument
from sag_tui.cli.output import console, print_json, say
from sag_tui.cli.run_options import with_settings
from sag_tui.database import DEFAULT_DB, command_line
from sag_tui.text import forecast_words, plural, printable

_ENDINGS = {"step_limit": "hit the step cap", "failure": "ended on a wrong action"}
_KINDS = {"loop": "in a loop", "ambiguous": "ambiguous", "confident": "confident", "other": "outside any loop"}


@with_settings(*BRANCH_OPTIONS, batch="Branches played at once. Default: up to 8.", max_cost=MAX_COST_HELP)
def why(
    given: dict[str, Any],
    run: RunArgument,
    episode: Annotated[int | None, typer.Option(metavar="N", help="Only this episode, from 0.")] = None,
    rollouts: Annotated[int, typer.Option(min=1, metavar="N", help="The most changes to try in an episode.")] = 16,
    expert: Annotated[bool, typer.Option("--expert/--no-expert", help="Try the expert's advice first.")] = True,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Give the cost and what is known; play nothing.")] = False,
    db: DbOption = DEFAULT_DB,
    as_json: JsonOption = False,
) -> None:
    from engine.analysis.rescues import rescue_findings
    from engine.counterfactuals.suspects import suspects
    from engine.counterfactuals.why import Search
    from engine.store import Store

    def progress() -> tuple[str, float]:
        return f"Searching: {search.found} rescued in {plural(search.played, 'rollout')}", search.share_done

    with closing(Store(db, create=False)) as store:
        search = Search(store, store.run(run), episode, rollouts, partial(suspects, with_expert=expert))
        if search.plans:
            say(f"{plural(len(search.plans), 'lost episode')} to search. {forecast_words(search.forecast())}")
        warnings = [] if dry_run else play_aloud(lambda load, tell: search.play(load, given, tell), progress)
        findings = rescue_findings(store, search.run, episode)
    findings["warnings"] = warnings
    for warning in warnings:
        say(warning)
    if as_json:
        print_json(findings)
        return
    out = console()
    for lost in findings["episodes"]:
        out.print(printable(f"Episode {lost['episode']} {_ENDINGS[lost['ending']]}: {lost['goal']}"), style="bold")
        out.print(printable(f"  {_finding(lost)}"), style="green" if lost["rescue"] else "dim", soft_wrap=True)
    out.print(printable(_summary(findings)))
    if first := next((lost for lost in findings["episodes"] if lost["rescue"]), None):
        place = command_line(db, "replay", findings["run"], "--episode", first["episode"])
        out.print(printable(f"To see a rescue beside its episode, press w in: {place}"), style="dim", soft_wrap=True)


def _finding(lost: dict[str, Any]) -> str:
    if lost["unrepeated"]:
        return "It does not repeat, so nothing is claimed."
    if (rescue := lost["rescue"]) is None:
        return (
            f"None found in {plural(lost['rollouts'], 'rollout')}."
            if lost["rollouts"]
            else "No rollout has an outcome yet."
        )
    gate = (
        " The critic was wrong." if rescue["critic_wrong"] else " The gate was shut." * (rescue["gate_open"] is False)
    )
    change = f'At step {rescue["step"]}, "{rescue["action"]}" in place of "{rescue["replaces"]}"'
    return f"{change} wins in {plural(len(rescue['actions']), 'step')}.{gate}"


def _summary(findings: dict[str, Any]) -> str:
    from engine.analysis.rescues import how_to_retry

    summary = findings["summary"]
    lost, searched, rollouts = summary["lost"], summary["searched"], plural(summary["rollouts"], "rollout")
    if not lost:
        lines = [f"Run {findings['run']} has no lost episode."]
    elif not searched:
        lines = ["", f"Nothing was learnt of {plural(lost, 'lost episode')}, in {rollouts}."]
    else:
        saved = f"One action saves {summary['rescued']} of {plural(searched, 'lost episode')}"
        lines = ["", f"{saved}, found in {rollouts}."]
    if summary["rescued"]:
        lines.append(f"Those steps: {', '.join(f'{n} {_KINDS[kind]}' for kind, n in summary['by_kind'].items())}.")
        lines.append(f"Their actions: {', '.join(f'{n} {verb}' for verb, n in summary['by_verb'].items())}.")
    if summary["gate_shut"] or summary["critic_wrong"]:
        lines.append(f"The gate was shut at {summary['gate_shut']}, and the critic wrong at {summary['critic_wrong']}.")
    if summary["unrepeated"]:
        lines.append(f"Left out for not repeating: {plural(summary['unrepeated'], 'lost episode')}.")
    if searched and (waiting := lost - searched - summary["unrepeated"]):
        lines.append(f"Not searched yet: {plural(waiting, 'lost episode')}.")
    if summary["errors"]:
        lines.append(f"An error ended {plural(summary['errors'], 'episode')}. {how_to_retry(findings['run'])}")
    return "\n".join(lines)
