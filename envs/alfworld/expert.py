"""A player that knows only what the agent has seen. It keeps no plan, so it can take over at any point."""

from dataclasses import replace

from envs.alfworld.goals import LookGoal, PlaceGoal, Treatment, parse_goal
from envs.alfworld.house import House, kind_of
from envs.alfworld.household import USUALLY_CLOSED, usual_places
from envs.protocol import TRY_SOMETHING_NEW, Advice


def advise(goal_sentence: str, house: House) -> Advice | None:
    goal = parse_goal(goal_sentence)
    if goal is None:
        return None
    if house.holding is None:
        advice = _fetch(goal, house)
    elif kind_of(house.holding) != goal.kind:
        advice = _put_away(house.holding, house)
    elif isinstance(goal, LookGoal):
        advice = _light(house.holding, goal.lamp, house)
    elif goal.treatment and not house.was_treated(house.holding, goal.treatment.verb):
        advice = _treat(house.holding, goal.treatment, house)
    else:
        advice = _deliver(house.holding, goal, house)
    if advice is None or advice.action not in house.actions:
        return None
    return replace(advice, review=_review(goal, house))


def _fetch(goal: LookGoal | PlaceGoal, house: House) -> Advice | None:
    wanted = f"a second {goal.kind}" if _delivered(goal, house) else _with_article(goal.kind)
    if not (sighting := _best_sighting(goal, house)):
        return _search(goal.kind, wanted, house)
    thing, receptacle = sighting
    if not house.is_within_reach(receptacle):
        return Advice(f"go to {receptacle}", f"I need {wanted}, and I saw {thing} at {receptacle}.")
    if house.is_closed(receptacle):
        return Advice(f"open {receptacle}", f"I saw {thing} in {receptacle}, which is now closed.")
    return Advice(f"take {thing} from {receptacle}", f"I need {wanted}, and {thing} is here.")


def _best_sighting(goal: LookGoal | PlaceGoal, house: House) -> tuple[str, str] | None:
    delivered = _delivered(goal, house)
    treatment = goal.treatment if isinstance(goal, PlaceGoal) else None

    def effort(sighting: tuple[str, str]) -> tuple[bool, bool, bool]:
        thing, receptacle = sighting
        is_ready = treatment is not None and house.was_treated(thing, treatment.verb)
        return not is_ready, not house.is_within_reach(receptacle), receptacle != house.place

    return min((one for one in house.sightings(goal.kind) if one[0] not in delivered), key=effort, default=None)


def _delivered(goal: LookGoal | PlaceGoal, house: House) -> list[str]:
    """What a goal of two objects already has in place. Both must end up in the same receptacle."""
    if isinstance(goal, LookGoal) or goal.count == 1:
        return []
    return max(
        (_others_in(receptacle, goal, house) for receptacle in house.of_kind(goal.destination)), key=len, default=[]
    )


def _others_in(receptacle: str, goal: PlaceGoal, house: House) -> list[str]:
    things = house.contents.get(receptacle, [])
    return [thing for thing in things if kind_of(thing) == goal.kind and thing != house.holding]


def _search(kind: str, wanted: str, house: House) -> Advice | None:
    receptacle = max(house.unsearched(), key=lambda option: _promise(option, kind, house), default=None)
    if receptacle is None:
        return None
    if house.is_closed(receptacle):
        return Advice(f"open {receptacle}", f"The {receptacle} is closed, and {wanted} may be inside.")
    if house.is_within_reach(receptacle):
        return Advice(f"examine {receptacle}", f"I need {wanted}, and I have not looked at {receptacle} right here.")
    in_view = house.contents.get(house.place or "")
    found_none = in_view is not None and kind not in map(kind_of, in_view)
    status = f"No {kind} here." if found_none else f"I need {wanted}."
    if kind_of(receptacle) in usual_places(kind):
        return Advice(f"go to {receptacle}", f"{status} The {receptacle} is a likely place for one.", is_guess=True)
    return Advice(f"go to {receptacle}", f"{status} No likely place is left, so I try {receptacle}.", is_guess=True)


def _promise(receptacle: str, kind: str, house: House) -> tuple[float, int]:
    """Roughly the chance of a find per step spent. Among ten cabinets, each has a tenth of a lone cabinet's."""
    places, place = usual_places(kind), kind_of(receptacle)
    within_reach = house.is_within_reach(receptacle)
    steps = 1 if within_reach or place not in USUALLY_CLOSED else 2
    if place not in places:
        return 0.0, within_reach - steps
    return 1 / (places.index(place) + 2) / len(house.of_kind(place)) / steps, within_reach


def _put_away(thing: str, house: House) -> Advice | None:
    for receptacle in house.receptacles:
        if action := house.put_action(receptacle):
            return Advice(action, f"I do not need {thing}, so I put it down to free my hands.")
    usual = [receptacle for place in usual_places(kind_of(thing)) for receptacle in house.of_kind(place)]
    options = [house.taken_from, *usual, *house.receptacles]
    target = next((option for option in options if option and house.may_fit(thing, option)), None)
    if target is None:
        return None
    if house.is_closed(target):
        return Advice(f"open {target}", f"I do not need {thing}, so I open {target} to leave it there.")
    return Advice(f"go to {target}", f"I do not need {thing}. I can try leaving it at {target}.")


def _light(thing: str, lamp_kind: str, house: House) -> Advice | None:
    for action in house.actions:
        if action.startswith(f"use {lamp_kind} "):
            return Advice(action, f"I have {thing} and the {lamp_kind} is here, so I turn it on.")
    if lamps := house.sightings(lamp_kind):
        lamp, receptacle = lamps[0]
        return Advice(f"go to {receptacle}", f"I have {thing}, and I saw {lamp} at {receptacle}.")
    return _search(lamp_kind, _with_article(lamp_kind), house)


def _treat(thing: str, treatment: Treatment, house: House) -> Advice | None:
    appliance = max(house.of_kind(treatment.appliance), key=house.is_within_reach, default=None)
    if appliance is None:
        return None
    if house.is_within_reach(appliance):
        return Advice(
            f"{treatment.verb} {thing} with {appliance}", f"I am at {appliance}, so I can {treatment.verb} {thing}."
        )
    return Advice(f"go to {appliance}", f"I have {thing}. Next I must {treatment.verb} it with {appliance}.")


def _deliver(thing: str, goal: PlaceGoal, house: House) -> Advice | None:
    def convenience(receptacle: str) -> tuple[bool, bool, bool, bool]:
        has_the_other = goal.count == 2 and bool(_others_in(receptacle, goal, house))
        return has_the_other, house.is_within_reach(receptacle), receptacle in house.contents, receptacle == house.place

    receptacle = max(house.of_kind(goal.destination), key=convenience, default=None)
    if receptacle is None:
        return None
    delivered = _delivered(goal, house)
    if not house.is_within_reach(receptacle):
        status = f"The {thing} is {goal.treatment.adjective}." if goal.treatment else f"I have {thing}."
        beside = f", where {delivered[0]} is" if delivered else ""
        return Advice(f"go to {receptacle}", f"{status} Now I take it to {receptacle}{beside}.")
    if house.is_closed(receptacle):
        return Advice(f"open {receptacle}", f"The {receptacle} must be open before I can put {thing} in.")
    if goal.count == 2 and receptacle not in house.contents:
        return Advice(f"examine {receptacle}", f"I need two, so I first check what {receptacle} already holds.")
    outcome = "completes the task" if len(delivered) + 1 >= goal.count else "makes one of two"
    action = house.put_action(receptacle)
    return Advice(action, f"Putting {thing} here {outcome}.") if action else None


def _with_article(kind: str) -> str:
    return f"an {kind}" if kind[0] in "aeiou" else f"a {kind}"


def _review(goal: LookGoal | PlaceGoal, house: House) -> str:
    """The stock and the next subgoal, but no action: a small model's wrong guess at one would bind its scores."""
    held, is_pair = house.holding, isinstance(goal, PlaceGoal) and goal.count == 2
    needs, delivered = f"The task needs {'two ' * is_pair}{goal.kind}.", _delivered(goal, house)
    if is_pair:
        needs += f" In place: {', '.join(delivered) or 'none'}."
    if held is None:
        return (
            f"{needs} I hold nothing. {_whereabouts(goal.kind, _best_sighting(goal, house), is_second=bool(delivered))}"
        )
    if kind_of(held) != goal.kind:
        return f"{needs} I hold {held}, and must put it down."
    if isinstance(goal, LookGoal):
        return f"{needs} I hold {held}. {_whereabouts(goal.lamp, next(iter(house.sightings(goal.lamp)), None))}"
    if (treatment := goal.treatment) and not house.was_treated(held, treatment.verb):
        return f"{needs} I hold {held}, and must {treatment.verb} it with {treatment.appliance}."
    state = f", now {treatment.adjective}" if treatment else ""
    return f"{needs} I hold {held}{state}. It belongs in {goal.destination}."


def _whereabouts(kind: str, sighting: tuple[str, str] | None, *, is_second: bool = False) -> str:
    """The answer comes straight after the kind, where copying from the history is easiest."""
    if sighting:
        return f"I saw {' at '.join(sighting)}."
    return f"I saw {kind} nowhere{' else' * is_second}. {TRY_SOMETHING_NEW}"
