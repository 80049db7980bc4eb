"""Seeded rooms with a task to do in them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from random import Random
from runpy import run_path
from typing import Literal

from envs.alfworld.household import USUALLY_CLOSED, usual_places
from envs.alfworld.installation import package_folder

Size = Literal["small", "large", "hard"]
"""A large room is about as crowded as the benchmark's. A hard one is too, and its target may be in any usual place."""

LAMP = "DeskLamp"
_OBJECTS_IN_SMALL_ROOM = 10
_OBJECTS_IN_LARGE_ROOM = 24
_ABILITY_NEEDED = {
    "pick_clean_then_place_in_recep": "Cleanable",
    "pick_cool_then_place_in_recep": "Coolable",
    "pick_heat_then_place_in_recep": "Heatable",
}


@dataclass(frozen=True)
class Style:
    """Kinds by the package's names, separated by spaces. Furniture named twice may stand in the room twice."""

    essentials: str
    extras: str
    objects: str
    rows: str
    """Furniture that a large room has several of."""
    rare_objects: str
    """Only in large rooms."""


KITCHEN = Style(
    "CounterTop Fridge Microwave SinkBasin Cabinet",
    "Cabinet CoffeeMachine CounterTop DiningTable Drawer Drawer GarbageCan Shelf StoveBurner",
    "Apple Bowl Bread Cup DishSponge Egg Fork Knife Lettuce Mug Pan PepperShaker Plate Pot Potato SaltShaker Spatula "
    "Spoon Tomato",
    "Cabinet Cabinet CounterTop Drawer Shelf StoveBurner",
    "ButterKnife GlassBottle Kettle Ladle SoapBottle WineBottle",
)
BATHROOM = Style(
    "CounterTop SinkBasin Toilet Cabinet",
    "BathtubBasin Cabinet Cart Drawer Drawer GarbageCan Shelf",
    "Candle Cloth DishSponge SoapBar SoapBottle SprayBottle TissueBox ToiletPaper",
    "Cabinet Drawer HandTowelHolder ToiletPaperHanger",
    "HandTowel",
)
BEDROOM = Style(
    "Bed Desk Drawer",
    "Drawer Dresser GarbageCan Safe Shelf Shelf SideTable",
    "AlarmClock Book CD CellPhone CreditCard KeyChain Laptop Pen Pencil Pillow",
    "Desk Drawer Shelf SideTable",
    "BaseballBat BasketBall Bowl Box Mug Statue TeddyBear TennisRacket TissueBox Vase Watch",
)
LIVING_ROOM = Style(
    "Sofa CoffeeTable SideTable Drawer",
    "ArmChair Cabinet Drawer Dresser GarbageCan Shelf Shelf",
    "Book Box CreditCard KeyChain Laptop Newspaper Pillow RemoteControl Statue Vase Watch",
    "ArmChair Cabinet Drawer Shelf SideTable",
    "CellPhone Pen Plate TissueBox WateringCan",
)
_STYLES = {
    "look_at_obj_in_light": (BEDROOM, LIVING_ROOM),
    "pick_and_place_simple": (KITCHEN, BATHROOM, BEDROOM, LIVING_ROOM),
    "pick_clean_then_place_in_recep": (KITCHEN, KITCHEN, BATHROOM),
    "pick_cool_then_place_in_recep": (KITCHEN,),
    "pick_heat_then_place_in_recep": (KITCHEN,),
    "pick_two_obj_and_place": (KITCHEN, BATHROOM, BEDROOM, LIVING_ROOM),
}


@dataclass(frozen=True)
class Rules:
    """The package's tables of which kinds of object fit in a receptacle, and which have an ability."""

    fits: Mapping[str, set[str]]
    abilities: Mapping[str, set[str]]


@dataclass(frozen=True)
class Room:
    furniture: tuple[str, ...]
    objects: tuple[tuple[str, int], ...]
    """Each object's kind, and the index of the furniture that holds it."""
    target: str
    destination: str
    """The kind of furniture that the target must reach, or the lamp."""


@cache
def package_rules() -> Rules:
    constants = run_path(str(package_folder("alfworld") / "gen/constants.py"))
    return Rules(constants["VAL_RECEPTACLE_OBJECTS"], constants["VAL_ACTION_OBJECTS"])


def draw_room(task_type: str, seed: int, size: Size = "small") -> Room:
    """A room whose task can be won, and is not won yet."""
    random = Random(f"{task_type}/{seed}")
    while (room := _try_room(task_type, random, size)) is None:
        pass
    return room


def _try_room(task_type: str, random: Random, size: Size) -> Room | None:
    rules, large = package_rules(), size != "small"
    style = random.choice(_STYLES[task_type])
    furniture = style.essentials.split() + random.sample(style.extras.split(), 3)
    kinds = style.objects.split()
    if large:
        furniture += random.sample(style.extras.split(), 5 if size == "hard" else 3)
        furniture += [kind for kind in random.sample(style.rows.split(), 3) for _ in range(random.randint(1, 4))]
        kinds += style.rare_objects.split()
    ability = _ABILITY_NEEDED.get(task_type)
    target = random.choice([kind for kind in kinds if ability is None or kind in rules.abilities[ability]])

    def homes(kind: str) -> list[int]:
        usual = [index for index, piece in enumerate(furniture) if piece.lower() in usual_places(kind.lower())]
        fitting = [index for index in usual if kind == LAMP or kind in rules.fits[furniture[index]]]
        # Most things lie in the open, or a row of cabinets would swallow them all.
        in_view = [index for index in fitting if furniture[index].lower() not in USUALLY_CLOSED]
        return fitting + in_view * 2 if large else fitting

    if not homes(target):
        return None
    destination = LAMP if task_type == "look_at_obj_in_light" else furniture[random.choice(homes(target))]
    hiding_places = [index for index in homes(target) if furniture[index] != destination]
    if not hiding_places:
        return None
    copies = 2 if task_type == "pick_two_obj_and_place" else 1
    if size == "large":
        copies += random.randint(0, 2)
    if size == "hard":
        hiding_places = _beyond_the_likeliest(hiding_places, furniture, target)
    objects = [(target, random.choice(hiding_places)) for _ in range(copies)]
    if destination == LAMP:
        objects.append((LAMP, random.choice(homes(LAMP))))
    missing = (_OBJECTS_IN_LARGE_ROOM if large else _OBJECTS_IN_SMALL_ROOM) - len(objects)
    clutter = random.choices([kind for kind in kinds if kind != target and homes(kind)], k=missing)
    objects += [(kind, random.choice(homes(kind))) for kind in clutter]
    return Room(tuple(furniture), tuple(objects), target, destination)


def _beyond_the_likeliest(places: list[int], furniture: list[str], target: str) -> list[int]:
    """The places in view but for the kind where one looks first, and a single closed one."""
    first = min((furniture[index].lower() for index in places), key=usual_places(target.lower()).index)
    others = [index for index in dict.fromkeys(places) if furniture[index].lower() != first] or places
    closed = [index for index in others if furniture[index].lower() in USUALLY_CLOSED]
    return [index for index in others if index not in closed[1:]]
