"""Common sense about where things are kept."""

USUALLY_CLOSED = frozenset({"cabinet", "drawer", "fridge", "microwave", "safe"})

_PLACES_BY_GROUP = {
    "apple egg lettuce potato tomato": "countertop diningtable fridge sinkbasin garbagecan microwave sidetable",
    "bread": "countertop diningtable fridge sidetable",
    "butterknife fork knife spatula spoon": "countertop diningtable drawer sinkbasin sidetable",
    "ladle": "countertop diningtable drawer cabinet sinkbasin",
    "bowl plate": "countertop diningtable cabinet desk fridge shelf sinkbasin microwave dresser coffeetable sidetable",
    "cup": "countertop cabinet diningtable sinkbasin fridge microwave shelf sidetable",
    "mug": "countertop diningtable desk coffeemachine cabinet sinkbasin fridge microwave shelf dresser sidetable",
    "kettle pan pot": "stoveburner countertop diningtable cabinet sinkbasin fridge shelf",
    "peppershaker saltshaker": "countertop diningtable cabinet drawer shelf sidetable",
    "glassbottle winebottle": "countertop diningtable cabinet fridge shelf garbagecan sinkbasin",
    "dishsponge": "countertop sinkbasin diningtable drawer cabinet shelf garbagecan bathtubbasin cart sidetable",
    "papertowelroll": "countertop diningtable shelf garbagecan toilet cabinet",
    "soapbottle spraybottle": "countertop toilet cabinet diningtable shelf garbagecan cart sidetable drawer",
    "cloth soapbar": "countertop sinkbasin bathtubbasin toilet drawer cabinet shelf cart garbagecan sidetable",
    "candle": "countertop toilet shelf drawer cabinet coffeetable sidetable diningtable cart dresser",
    "toiletpaper": "toiletpaperhanger countertop toilet drawer cabinet garbagecan shelf cart sidetable",
    "handtowel": "handtowelholder countertop cabinet drawer",
    "towel": "towelholder countertop bathtubbasin",
    "tissuebox": "countertop coffeetable sidetable shelf toilet desk diningtable drawer dresser tvstand cabinet",
    "alarmclock desklamp": "desk sidetable dresser shelf diningtable coffeetable countertop",
    "book cellphone laptop": (
        "bed desk sidetable coffeetable sofa dresser diningtable countertop armchair drawer shelf ottoman cabinet safe"
    ),
    "cd pen pencil": "desk sidetable dresser shelf drawer diningtable coffeetable countertop garbagecan cabinet safe",
    "creditcard keychain watch": (
        "desk sidetable coffeetable dresser diningtable drawer shelf sofa armchair countertop tvstand ottoman safe"
    ),
    "newspaper remotecontrol": "coffeetable sofa sidetable armchair diningtable tvstand desk dresser shelf drawer",
    "pillow teddybear": "bed sofa armchair ottoman",
    "box": "diningtable sofa coffeetable desk sidetable dresser tvstand armchair shelf",
    "statue vase wateringcan": "shelf coffeetable sidetable countertop diningtable dresser tvstand desk cabinet safe",
    "baseballbat basketball tennisracket": "bed desk diningtable dresser sidetable",
}
_PLACES = {kind: tuple(places.split()) for kinds, places in _PLACES_BY_GROUP.items() for kind in kinds.split()}


def usual_places(kind: str) -> tuple[str, ...]:
    """The kinds of receptacle where such an object tends to be, likeliest first."""
    return _PLACES.get(kind, ())
