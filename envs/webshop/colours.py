"""The reward compares options by their colour word, where they have one."""

_COLOURS = """
alabaster apricot aqua ash asphalt azure banana beige black blue blush bordeaux bronze brown burgundy camel camo
caramel champagne charcoal cheetah chestnut chocolate christmas coffee cognac copper coral cranberry cream crystal
dark denim eggplant elephant espresso fuchsia gold granite grape graphite grass gray green grey heather indigo ivory
ivy khaki lavender lemon leopard light lilac lime magenta maroon mauve merlot midnight mint mocha multicolor
mushroom mustard natural navy nude olive orange peach pewter pink plum purple rainbow red rose royal rust sand
sapphire seashell silver skull slate steel stone stonewash sunflower tan taupe teal tiger turquoise violet walnut
wheat white wine yellow
"""
COLOURS = tuple(_COLOURS.split())


def reduce_text(text: str) -> str:
    """The benchmark looks inside words too, so "standard" becomes "tan"."""
    return next((colour for colour in COLOURS if colour in text), text)


def reduce_pair(group: str, value: str) -> str:
    """A synthetic goal's option is reduced only if one of its halves is a colour word and nothing else."""
    return next((colour for colour in COLOURS if colour in (group, value)), f"{group} {value}")
