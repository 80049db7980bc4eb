"""The steps that a goal takes, in its own nouns. Told of "the object", an untaught critic takes any that it sees."""

from envs.alfworld.goals import LookGoal, parse_goal


def gist_of(goal_sentence: str) -> str:
    """It rests on the sentence alone, and so tells nothing of the room."""
    if (goal := parse_goal(goal_sentence)) is None:
        return ""
    thing = f"the {goal.kind}"
    steps = [
        f"go to a new receptacle, or open a closed one, until you see {thing} (examining shows nothing more)",
        f"take {thing}, and nothing else",
    ]
    if isinstance(goal, LookGoal):
        return "; ".join([*steps, f"go to the receptacle where the {goal.lamp} stands", f"use the {goal.lamp}"])
    if goal.treatment:
        steps += [f"go to the {goal.treatment.appliance}", f"{goal.treatment.verb} {thing}"]
    steps += [f"go to the {goal.destination}", f"put {thing} there"]
    return "; ".join(steps + [f"do the same with a second {goal.kind}"] * (goal.count == 2))
