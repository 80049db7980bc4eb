"""The panels that show a moment."""

from dataclasses import dataclass

from textual import events
from textual.message import Message

from sag_tui.inspector.lines import Line
from sag_tui.inspector.moment import Moment
from sag_tui.inspector.views.distribution import distribution_lines
from sag_tui.inspector.views.gate import gate_lines, verdict_lines
from sag_tui.inspector.views.reasoning import reasoning_lines
from sag_tui.inspector.views.timeline import Window, timeline_lines
from sag_tui.inspector.views.transcript import transcript_lines
from sag_tui.inspector.views.world import world_lines
from sag_tui.inspector.widgets.pane import Pane
from sag_tui.step_words import scored_when
from sag_tui.text import abbreviated, duration

_ROOMY = 50


class Panel(Pane):
    TITLE = ""
    HELP = ""

    def __init__(self) -> None:
        super().__init__(self.TITLE)
        self.moment: Moment | None = None

    def present(self, moment: Moment) -> None:
        if self.moment and self.moment.index != moment.index:
            self._top = -1
        self.moment = moment
        self.show(lambda width, height: self.draw(moment, width, height))

    def draw(self, moment: Moment, width: int, height: int) -> list[Line]:
        raise NotImplementedError


class WorldPanel(Panel):
    TITLE = "World"
    HELP = (
        "In the grid the arrow is the agent, with what it holds beside it, and dots are its field of view. "
        "● ball, ■ box, † key; D closed, L locked and / open door. The letter is the colour: red, green, blue, "
        "purple, yellow, and e for grey. In a house, ✓ marks what has been searched and ? what has not."
    )

    def draw(self, moment: Moment, width: int, height: int) -> list[Line]:
        return world_lines(moment.observation.world, width, height)


class TranscriptPanel(Panel):
    TITLE = "Transcript"
    HELP = "What the agent saw and did, up to this step."

    def draw(self, moment: Moment, width: int, height: int) -> list[Line]:
        lines, present = transcript_lines(moment, width)
        self.start_at(present)
        return lines


class ActionsPanel(Panel):
    TITLE = "Actions"
    HELP = (
        "The actor's probability for each admissible action: a softmax over the summed log-probabilities of its "
        "tokens and an end marker. Once a critic has scored them, its own stand to the right. "
        "▷ is about to run. E is the expert's advice, which the agent never "
        "sees, and ★ an action that `why` found to win. A marked action from far down the list shows with its rank. "
        "For a hosted model the title says how the scores were had, and ≤ marks one that is only a bound. "
        "Calls stand under their tool, and ? marks the argument in doubt."
    )

    def draw(self, moment: Moment, width: int, height: int) -> list[Line]:
        self.start_at(0)
        step, rescue = moment.step, moment.rescue
        winning = rescue.action if rescue and rescue.step == moment.index else None
        marks = {"A actor": True, "C critic": step and step.critique, "E expert": step and step.expert_action}
        legend = [mark for mark, shown in (marks | {"★ wins": winning, "▶ ran": True}).items() if shown]
        source = "a stand-in's" if step and step.has_stand_in else moment.scores
        title = f"{self.TITLE} ({source})" if source else self.TITLE
        self.entitle(f"{title}  {(' · ' if width > _ROOMY else ' ').join(legend)}")
        return distribution_lines(step, width, height, winning) if step else []


class GatePanel(Panel):
    TITLE = "Gate"
    HELP = (
        "Entropy H says how evenly the probability is spread, from 0 (certain) to 1 (uniform). The margin m is how "
        "far the best action leads the second, in log-probability. The score is H, plus 1 if m is below δ (delta). "
        "The critic is asked when the score is above τ (tau). ┃ marks each threshold. A fitted gate shows what each "
        "feature adds to its score, which is the gain that it expects of a call."
    )

    def draw(self, moment: Moment, width: int, height: int) -> list[Line]:
        step = moment.step
        self.entitle(f"{self.TITLE}  {scored_when(step)}" if step and step.gate else self.TITLE)
        return gate_lines(step.gate, moment.what_if, width, would=step.has_stand_in) if step and step.gate else []


class VerdictPanel(GatePanel):
    """The gate without its meters, where there is room for only half the width."""

    def draw(self, moment: Moment, width: int, height: int) -> list[Line]:
        if not (moment.step and (gate := moment.step.gate)):
            self.entitle(self.TITLE)
            return []
        self.entitle(f"{self.TITLE} {'open' if gate.open else 'shut'}  {scored_when(moment.step)}")
        return verdict_lines(gate, None, width, would=moment.step.has_stand_in)


class ReasoningPanel(Panel):
    TITLE = "Reasoning"
    HELP = (
        "The actor's thought and the critic's rationale. The critic agrees or overrules. If a surer actor outweighs "
        "it, or it cannot be parsed, the actor's action runs. "
        "A simulated critic is the environment's expert, not a model. Other methods show "
        "their deliberation here: votes, reflections, rollouts, retrieved examples and values."
    )

    def draw(self, moment: Moment, width: int, height: int) -> list[Line]:
        lines, start = reasoning_lines(moment, moment.step, width) if moment.step else ([], 0)
        self.start_at(start)
        return lines


class TimelinePanel(Panel, can_focus=False):
    TITLE = "Timeline"
    HELP = (
        "Each step's gate score, from 0 to 2. Below it: c the critic agreed, C it overruled, o it was outweighed, "
        "u it was unparsed, P a person steered, ? other thresholds or a stand-in would ask, ! an invalid command, "
        "↺ the end of a failed attempt. r repeats an earlier step, which makes a loop; ✎ has a note; at ★ another "
        "action wins. Click a step to go there. Tokens count every prompt whole, as the paper does; computed tokens "
        "are those really put through a model."
    )

    @dataclass
    class Picked(Message):
        index: int

    def draw(self, moment: Moment, width: int, height: int) -> list[Line]:
        so_far = moment.steps[: moment.index + 1]
        figures = [
            f"{abbreviated(sum(step.tokens for step in so_far))} tokens",
            f"{abbreviated(sum(step.computed_tokens for step in so_far))} computed",
            duration(sum(step.seconds for step in so_far)),
        ]
        if version := moment.episode.adapter_version:
            figures.append(f"adapter {version}")
        self.entitle(f"{f'Step {moment.index}' if moment.step else 'End'} · {' · '.join(figures)}")
        return timeline_lines(moment, width, height)

    def on_click(self, event: events.Click) -> None:
        if self.moment and (at := event.get_content_offset(self)) is not None:
            window = Window.around(self.moment, self.scrollable_content_region.width)
            self.post_message(self.Picked(window.positions.start + at.x // window.cells))
