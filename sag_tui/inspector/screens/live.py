"""An episode being played, with the keys that steer it."""

import time
from dataclasses import replace
from typing import ClassVar

from textual.binding import BindingType

from engine.core.actions import verb_of
from engine.core.records import Step
from engine.core.specs import Hosted, Local
from envs.tool_calls import call_action, parse_call
from sag_tui.inspector.debugger import Hold, Until
from sag_tui.inspector.lines import paragraph
from sag_tui.inspector.moment import Moment
from sag_tui.inspector.navigation import OpenWhatIf
from sag_tui.inspector.screens.base import key
from sag_tui.inspector.screens.dialogs import CallEditor, GateAnswer, GateDialog, Picker, Question, Reader
from sag_tui.inspector.screens.episode import EpisodeScreen
from sag_tui.inspector.session import Session
from sag_tui.inspector.views.status import live_status, waiting_status
from sag_tui.text import agent_name, plural, update_summary, world_name
from sag_tui.typed_actions import as_offered

_FRAME_SECONDS = 1 / 30
_NEED_A_MODEL = ("train", "tokens", "prompts", "what_if")
_NOT_IN_A_FORK = ("next_task", "pick_task")


class LiveScreen(EpisodeScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("space", "step", "Step", "Accept what is proposed and go to the next decision.", show=True),
        key("r", "run", "Run", "Run to the end of the episode, or pause.", show=True),
        key(
            "u", "run_until", "Run until", "Run until the gate opens, the critic disagrees or the agent repeats itself."
        ),
        key("o", "ask_critic", "Critic", "Force the gate open for this step, and ask the critic.", show=True),
        key(
            "x",
            "reject",
            "Reject",
            "Shut the gate, or stop or reject the critic, and run the actor's action.",
            show=True,
        ),
        key("h", "hint", "Hint", "Ask the critic again with a hint."),
        key("a", "pick_action", "Action", "Choose the action yourself, or edit a call.", show=True),
        key("g", "gate", "Gate", "Change tau and delta, or force the gate, from now on.", show=True),
        key("n", "next_task", "Next", "Leave this episode for the next task.", show=True),
        key("p", "pick_task", "Pick a task", "Leave this episode for a task of your choice."),
        key("t", "train", "Train", "Train the adapter on the successes so far or, in a fork, on your correction."),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session.store)
        self.session, self.debugger = session, session.debugger
        self._looking_back: int | None = None
        self._redraw_due = False
        self._waiting_since = time.monotonic()
        self._announced: set[object] = set()

    @property
    def moment(self) -> Moment | None:
        debugger, episode = self.debugger, self.debugger.episode
        if episode is None:
            return None
        index = len(episode.steps) if self._looking_back is None else min(self._looking_back, len(episode.steps))
        draft = None if episode.ending else debugger.draft
        if draft and debugger.hold is Hold.GATE and draft.gate and not draft.gate.open:
            draft = replace(draft, action=draft.actor_action)
        return Moment(episode, index, draft, debugger.writing, rescue=self.session.rescue)

    @property
    def may_fork(self) -> bool:
        return not (self.session.training or (self.session.busy and not self.debugger.hold))

    def on_mount(self) -> None:
        self.session.on_change = self._redraw_soon
        self.session.start()
        self.set_interval(0.25, self._show_waiting)

    async def on_unmount(self) -> None:
        await self.session.close()

    def on_screen_resume(self) -> None:
        self._redraw_soon()

    def on_resize(self) -> None:
        self._redraw_soon()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self.session.origin and action in _NOT_IN_A_FORK:
            return False
        settings = self.session.settings
        if action in _NEED_A_MODEL:
            return isinstance(settings.actor_spec, Local | Hosted if action in ("prompts", "what_if") else Local)
        return super().check_action(action, parameters)

    def go_to(self, index: int) -> None:
        episode = self.debugger.episode
        self._looking_back = index if episode and index < len(episode.steps) else None
        self._redraw()

    def action_step(self) -> None:
        self.app.clear_notifications()
        if self._looking_back is not None:
            self.go_to(10**9)
        elif self._can_play():
            self.debugger.step()

    def action_run(self) -> None:
        debugger = self.debugger
        working = self.session.busy and debugger.draft and not (debugger.hold or debugger.paused)
        # Whoever has just put an action right means to see how it ends.
        if debugger.until or (working and not debugger.overruled):
            debugger.pause()
        elif self._can_play():
            self._run(Until.EPISODE_ENDS.value)

    def action_run_until(self) -> None:
        if (self.session.next_task and self._is_free()) or self._can_play():
            ends = [until for until in Until if not (self.session.origin and until is Until.TASKS_END)]
            if not self.session.settings.has_critic:
                ends = [until for until in ends if until not in (Until.GATE_OPENS, Until.CRITIC_DISAGREES)]
            self.app.push_screen(Picker("Run until", [until.value for until in ends]), self._run)

    def action_ask_critic(self) -> None:
        if self._held_step():
            self.debugger.ask_critic()

    def action_reject(self) -> None:
        if self.debugger.consulting and self._looking_back is None:
            self.debugger.dismiss_critic()
        elif step := self._held_step():
            self.debugger.choose(str(step.actor_action))

    def action_hint(self) -> None:
        def ask(hint: str | None) -> None:
            if hint is not None:
                self.debugger.ask_critic(hint or None)

        if self._held_step():
            self.app.push_screen(Question("A hint for the critic"), ask)

    def action_pick_action(self) -> None:
        benchmark = self.session.settings.benchmark
        free_text = benchmark.takes_free_text

        def choose(action: str | None) -> None:
            if action and step and step.observation.tools and parse_call(action):
                editor = CallEditor(action, step.observation.tools)
                self.app.push_screen(editor, lambda call: self.debugger.choose(call) if call else None)
            elif action and step:
                self.debugger.choose(as_offered(action, step.observation, benchmark) if free_text else action)

        if step := self._held_step():
            ranked = [action.text for action in sorted(step.scores, key=lambda action: -action.score)]
            called = set(map(verb_of, ranked))
            blanks = [
                call_action(tool["name"], dict.fromkeys(tool["parameters"].get("required", ()), ""))
                for tool in step.observation.tools
                if tool["name"] not in called
            ]
            title = "Choose a call to edit" if step.observation.tools else "Run an action"
            actions, rescue = [*(ranked or step.observation.actions), *blanks], self.session.rescue
            if rescue and rescue.step == step.number:
                title, actions = f"{title} (★ the first wins)", list(dict.fromkeys([rescue.action, *actions]))
            self.app.push_screen(Picker(title, actions, free_text=free_text), choose)

    def action_gate(self) -> None:
        def apply(answer: GateAnswer | None) -> None:
            if answer:
                self.debugger.set_gate(*answer)
                if self.debugger.hold is not Hold.GATE:
                    self.tell("The gate changes from the next step on.")

        settings = self.session.settings
        own = self.moment.thresholds(settings) if self.moment else settings
        current = {"tau": own.tau, "delta": own.delta, "forced": None} | self.debugger.standing_gate
        self.app.push_screen(GateDialog(**current, gate=settings.gate), apply)  # type: ignore[arg-type]

    def action_next_task(self) -> None:
        if self.session.runner and self.session.next_task is None:
            self.tell("Every task has been played. Press p to play one again.")
        elif not self.session.preparing:
            self._start(None)

    def action_pick_task(self) -> None:
        if self.session.runner:
            played = {episode.task.id for episode in self.store.episodes(self.session.runner.run.id)}
            ids = {task.id + " (played)" * (task.id in played): task.id for task in self.session.runner.run.tasks}
            self.app.push_screen(
                Picker("Play a task", sorted(ids)), lambda label: self._start(ids[label]) if label else None
            )

    def action_train(self) -> None:
        if self.session.origin:
            self._learn_correction()
            return
        runner, episode = self.session.runner, self.debugger.episode
        if runner is None or self.session.training or (self.session.busy and not self.debugger.hold):
            self.tell("Wait for the model, or pause it with r.")
            return
        settings = runner.run.settings
        own = len(self.store.successes(runner.run.id, with_steered=settings.train_on_steered))
        steered = len(self.store.successes(runner.run.id, with_steered=True)) - own
        if episode and not episode.ending and episode.adapter_version and settings.keep_adapters == "last":
            self.tell("Finish this episode first: under --keep-adapters last, an update would delete its adapter.")
        elif steered:
            choices = {f"All successes, with the {steered} steered": True}
            choices |= {f"Only the {own} unsteered": False} if own else {}
            self.app.push_screen(
                Picker("Train on", list(choices)),
                lambda choice: self.session.train(with_steered=choices[choice]) if choice else None,
            )
        elif own:
            self.session.train(with_steered=False)
        else:
            self.tell("There is no successful episode to train on yet.")

    def action_fork(self) -> None:
        if not self._is_free():
            return
        if self.session.busy and not self.debugger.hold:
            self.debugger.pause()
            self.tell("Pausing first. Press f again to fork.")
        else:
            super().action_fork()

    def action_why(self) -> None:
        if self.session.busy:
            self.tell("Finish the episode first.")
        else:
            super().action_why()

    def action_back(self) -> None:
        back, leave = super().action_back, "Leave it: the finished steps stay stored"
        if self.session.busy and self.debugger.episode and len(self.app.screen_stack) > 2:
            self.app.push_screen(
                Picker("This episode is not over", ["Stay", leave]), lambda choice: back() if choice == leave else None
            )
        else:
            back()

    def _learn_correction(self) -> None:
        episode = self.debugger.episode
        corrected = [step for step in episode.steps if step.is_corrected] if episode else []
        if not (episode and episode.ending == "success" and corrected):
            self.tell("A fork trains on a correction that won. Choose another action with a, and play to the end.")
        elif self._is_free():
            trained = f"{episode.run}:{self.store.latest_version(episode.run) + 1}"
            shown = OpenWhatIf(self.store, episode, corrected[0], may_fork=True, adapter=trained)
            self.session.learn_correction(lambda: self.app.post_message(shown))

    def _run(self, until: str | None) -> None:
        if until:
            if not self.session.busy:
                self._start(None)
            self._looking_back = None
            self.debugger.run(Until(until))

    def _start(self, task_id: str | None) -> None:
        if self._is_free():
            tasks = self.session.runner.run.tasks if self.session.runner else []
            self._looking_back = self.debugger.until = None
            self.session.start(next((task for task in tasks if task.id == task_id), None))

    def _is_free(self) -> bool:
        if self.session.training:
            self.tell("Wait for the update to finish.")
        return not self.session.training

    def _can_play(self) -> bool:
        if not self.session.busy:
            self.tell("This episode is over." + (" Press n for the next task." if self.session.next_task else ""))
        return self.session.busy and self._is_free()

    def _held_step(self) -> Step | None:
        """The step that can be steered now. Otherwise say why there is none."""
        if not self._can_play():
            return None
        if self._looking_back is not None:
            self.tell("This step has already run. Press f to fork from it, or end to return to the present.")
        elif self.debugger.deciding:
            return self.debugger.draft
        else:
            self.debugger.step()
            self.tell("The model is still at work. It will stop for you when it is done.")
        return None

    def _redraw_soon(self) -> None:
        """Changes come far faster than frames, so they share one."""
        if not self._redraw_due:
            self._redraw_due = True
            self.set_timer(_FRAME_SECONDS, self._redraw)

    def _redraw(self) -> None:
        self._redraw_due = False
        session, moment = self.session, self.moment
        if moment:
            self.present(moment, session.settings, session.origin)
        else:
            self.write_note("heading", (agent_name(session.settings), "bold"), world_name(session.settings.env))
        if self._looking_back is not None and moment and not session.training:
            behind = plural(len(moment.episode.steps) - moment.index, "step")
            self.write_note("status", (f"Looking back {behind}.", "bold"), "f forks here · end returns")
        elif not (session.preparing or self.debugger.training):
            self.write_note("status", *live_status(session))
        self._announce()

    def _announce(self) -> None:
        """Say once what does not fit the status line."""
        session, update = self.session, self.debugger.update
        news = [line for line in [*session.warnings, update and update_summary(update)] if line]
        if self.debugger.episode and (news := [line for line in news if line not in self._announced]):
            self._announced.update(news)
            self.tell("\n".join(news))
        if (error := session.error) and len(error) > self.size.width // 2 and error not in self._announced:
            self._announced.add(error)
            self.app.push_screen(Reader("Error", lambda width, _: paragraph(error, width)))

    def _show_waiting(self) -> None:
        if self.session.preparing or self.debugger.training:
            self.write_note("status", *waiting_status(self.session, time.monotonic() - self._waiting_since))
        else:
            self._waiting_since = time.monotonic()
