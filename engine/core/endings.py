"""How an episode ended, in words."""

from engine.core.records import Episode


def describe_ending(episode: Episode) -> str:
    """A sentence that needs no model: won, the step cap, a wrong final action or an error."""
    steps, last = len(episode.steps), episode.steps[-1] if episode.steps else None
    count = f"{steps} step" if steps == 1 else f"{steps} steps"
    match episode.ending:
        case "success":
            return f"Won in {count}."
        case "step_limit":
            return f"Lost at the step cap, after {count}."
        case "failure" if last and last.gives_up:
            return f"Lost: the agent gave up after {count}."
        case "failure" if last:
            return f'Lost by a wrong final action, "{last.action}", after {count}.'
        case "error":
            return f"Ended by an error after {count}: {episode.error}"
        case None:
            return f"In play, after {count}."
    return f"Stopped after {count}."
