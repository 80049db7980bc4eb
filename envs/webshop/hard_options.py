"""Groups of options as sellers write them, each value with the way that a shopper would say it."""

from collections.abc import Callable
from random import Random

from envs.webshop.hard_stock import CLOTHES_SIZES, COLOURS, NUMBERS, SHADES, WORDS

Values = dict[str, str]
"""From a value on the page to the shopper's words for it."""

_CODED = ("{0}", "{0}", "{0}", "{1}-{0}", "{0}{2}", "#{2} {0}", "{1}{2}_{0}", "{0} | {1}{2}")


def draw_group(kind: str, dice: Random) -> tuple[str, Values]:
    """The group's name on the page, and from one to ten of its values."""
    names, draw = _GROUPS[kind]
    values = draw(dice) if draw else {word: word for word in WORDS[kind].split(", ")}
    kept = dice.sample(list(values), min(len(values), dice.choice((1, 1, 2, 3, 4, 6, 8, 10))))
    return dice.choice(names), {value: words for value, words in values.items() if value in kept}


def _colours(dice: Random) -> Values:
    form, shades = dice.choice(_CODED), SHADES.split(", ")
    names = [f"{dice.choice(shades)} {name}" if dice.random() < 0.2 else name for name in COLOURS.split(", ")]
    return dict(sorted((form.format(name, dice.choice("abcxz"), dice.randint(1, 30)), name) for name in names))


def _clothes(dice: Random) -> Values:
    return {size: dice.choice((size, f"size {size}", said)) for size, said in CLOTHES_SIZES.items()}


def _shoes(dice: Random) -> Values:
    form = dice.choice(("{:g}", "{:g}", "{:g} wide", "{:g} women"))
    return {form.format(halves / 2): f"size {halves / 2:g}" for halves in range(10, 26)}


def _packs(dice: Random) -> Values:
    form, said = dice.choice(("pack of {}", "{} count", "{}pcs", "{}-pack")), ("{} pack", "a pack of {}", "{} pieces")
    return {form.format(n): dice.choice(said).format(dice.choice((n, word))) for n, word in NUMBERS.items()}


def _amounts(forms: str, said: str) -> Callable[[Random], Values]:
    """The forms are separated by commas. They may use a second number, which is larger, and a third, which is small."""

    def draw(dice: Random) -> Values:
        form, scale = dice.choice(forms.split(", ")), dice.choice((1, 1, 0.5, 0.3))
        amounts = [
            (f"{n * scale:g}", n + dice.randint(1, 40), dice.randint(1, 6)) for n in dice.sample(range(2, 50), 10)
        ]
        return {form.format(*numbers): dice.choice(said.split(", ")).format(*numbers) for numbers in sorted(amounts)}

    return draw


_GROUPS: dict[str, tuple[tuple[str, ...], Callable[[Random], Values] | None]] = {
    "color": (("color", "color", "color name"), _colours),
    "scent": (("scent", "scent name"), None),
    "flavor": (("flavor", "flavor name"), None),
    "style": (("style", "pattern", "design", "model"), None),
    "clothes": (("size",), _clothes),
    "shoes": (("size",), _shoes),
    "pack": (("size", "quantity", "number of items"), _packs),
    "volume": (("size",), _amounts("{0} fl oz, {0} fl oz (pack of {2})", "{0} oz, {0} ounces, {0} fl oz")),
    "weight": (("size",), _amounts("{0} ounce, {0} ounce (pack of {2})", "{0} oz, {0} ounce, the {0}oz bag")),
    "length": (("size", "length"), _amounts("{0} feet, {0}ft, {0}-foot", "{0} ft, {0} feet long, {0} foot")),
    "dimensions": (
        ("size",),
        _amounts('{0}x{1} inch, {0}" x {1}", w{0} x l{1}', "{0} by {1} inches, {0}x{1}, {0} x {1}"),
    ),
}
