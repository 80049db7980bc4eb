"""The kinds of product that the starter shop sells. The brands are made up."""

from dataclasses import dataclass

BRANDS = (
    *("Alderwick", "Brenlow", "Corvane", "Dunmere", "Elstrand", "Farrowby", "Glenmira", "Halvick", "Isolume"),
    *("Jorvale", "Kestwin", "Lumbrook", "Marnley", "Norhaven", "Orlenna", "Pellmont", "Quillby", "Ravendal"),
)
SERIES = ("Classic", "Everyday", "Premium", "Essential", "Deluxe", "Original", "Signature", "Select")

COLOUR = ("color", "black, white, blue, green, red, grey, pink, purple, yellow, brown")
FINISH = ("finish", "walnut, black, white, bronze, silver, gold, oak")
CLOTHES_SIZE = ("size", "small, medium, large, xl, xxl")
SHOE_SIZE = ("size", "6, 7, 8, 9, 10, 11, 12")
VOLUME = ("size", "2 fl oz, 4 fl oz, 8 fl oz, 12 fl oz, 16 fl oz")
SCENT = ("scent", "lavender, coconut, vanilla, rose, citrus, cedar, jasmine")
PACK = ("size", "pack of 2, pack of 4, pack of 6, pack of 12, pack of 24")
WEIGHT = ("size", "8 ounce, 12 ounce, 1 pound, 2 pound, 5 pound")
SWEET = ("flavor", "chocolate, vanilla, cherry, almond, honey, maple, cinnamon")
SAVOURY = ("flavor", "sea salt, chili, garlic, barbecue, cheddar, pepper")
FRUITY = ("flavor", "lemon, peach, mango, ginger, mint, raspberry")
LENGTH = ("length", "3 feet, 6 feet, 10 feet, 15 feet, 25 feet")
CAPACITY = ("capacity", "32gb, 64gb, 128gb, 256gb, 512gb")
AREA = ("size", "2x3 ft, 4x6 ft, 5x8 ft, 7x10 ft, 9x12 ft")


@dataclass(frozen=True)
class Kind:
    phrase: str
    """As a shopper says it: "a desk lamp", or "shampoo"."""
    aisle: str
    prices: tuple[int, int]
    qualities: str
    """Separated by commas, as are a group's values. Each reads well both before the noun and after "that is"."""
    groups: tuple[tuple[str, str], ...]

    @property
    def noun(self) -> str:
        return self.phrase.removeprefix("a ").removeprefix("an ")


def _kind(phrase: str, aisle: str, low: int, high: int, qualities: str, *groups: tuple[str, str]) -> Kind:
    return Kind(phrase, aisle, (low, high), qualities, groups)


STOCK = {
    "beauty": (
        _kind("shampoo", "Hair", 6, 60, "sulfate free, vegan, color safe, moisturizing, volumizing", SCENT, VOLUME),
        _kind("a hair brush", "Hair", 5, 55, "anti static, detangling, foldable, vented, heat resistant", COLOUR),
        _kind("body lotion", "Skin", 6, 70, "non greasy, paraben free, organic, cruelty free, firming", SCENT, VOLUME),
        _kind("sunscreen", "Skin", 8, 65, "water resistant, oil free, reef safe, unscented, tinted", VOLUME),
        _kind("a makeup bag", "Tools", 7, 70, "waterproof, washable, padded, quilted, lightweight", COLOUR),
        _kind("a beard trimmer", "Tools", 15, 120, "cordless, rechargeable, waterproof, quiet, adjustable"),
    ),
    "electronics": (
        _kind("a speaker", "Audio", 15, 160, "waterproof, portable, wireless, shockproof, rechargeable", COLOUR),
        _kind("a headset", "Audio", 18, 180, "noise cancelling, wireless, foldable, lightweight, padded", COLOUR),
        _kind("a usb cable", "Cables", 5, 50, "fast charging, braided, gold plated, flat, magnetic", COLOUR, LENGTH),
        _kind("a flash drive", "Computers", 7, 90, "high speed, encrypted, waterproof, retractable, slim", CAPACITY),
        _kind("a keyboard", "Computers", 16, 150, "backlit, mechanical, wireless, ergonomic, spill proof", COLOUR),
        _kind("a tripod", "Cameras", 14, 140, "heavy duty, adjustable, foldable, non slip, lightweight"),
    ),
    "fashion": (
        _kind("a raincoat", "Coats", 25, 150, "breathable, hooded, packable, windproof, lined", COLOUR, CLOTHES_SIZE),
        _kind("a t-shirt", "Tops", 8, 60, "slim fit, quick drying, tagless, organic, striped", COLOUR, CLOTHES_SIZE),
        _kind("a sweater", "Tops", 18, 110, "washable, hand knit, oversized, ribbed, soft", COLOUR, CLOTHES_SIZE),
        _kind("a pair of boots", "Shoes", 30, 170, "waterproof, non slip, insulated, vegan, wide", COLOUR, SHOE_SIZE),
        _kind("a sun hat", "Accessories", 9, 65, "packable, wide brimmed, adjustable, breathable, handmade", COLOUR),
        _kind("a backpack", "Accessories", 18, 130, "water resistant, anti theft, padded, recycled, slim", COLOUR),
    ),
    "garden": (
        _kind("a desk lamp", "Lighting", 14, 110, "dimmable, adjustable, cordless, energy saving, foldable", FINISH),
        _kind("a bookshelf", "Furniture", 35, 240, "easy to assemble, wall mounted, solid wood, narrow, tall", FINISH),
        _kind("a bar stool", "Furniture", 35, 190, "height adjustable, padded, stackable, backless, sturdy", COLOUR),
        _kind("an area rug", "Decor", 20, 220, "non slip, washable, hand woven, stain resistant, shaggy", COLOUR, AREA),
        _kind("a candle", "Decor", 6, 55, "long lasting, hand poured, lead free, smokeless, soy based", SCENT, PACK),
        _kind("a wall clock", "Decor", 12, 95, "silent, battery powered, easy to read, rustic, frameless"),
    ),
    "grocery": (
        _kind("granola", "Breakfast", 5, 55, "gluten free, low sugar, high protein, organic, nut free", SWEET, WEIGHT),
        _kind("ground coffee", "Drinks", 7, 70, "fair trade, organic, decaf, dark roasted, low acid", WEIGHT),
        _kind("herbal tea", "Drinks", 5, 55, "caffeine free, organic, loose leaf, kosher, hand picked", FRUITY, PACK),
        _kind("sparkling water", "Drinks", 5, 50, "sugar free, low sodium, non gmo, canned, caffeinated", FRUITY, PACK),
        _kind("popcorn", "Snacks", 4, 50, "air popped, non gmo, low fat, whole grain, ready to eat", SAVOURY, PACK),
        _kind("beef jerky", "Snacks", 8, 75, "grass fed, high protein, soy free, smoked, low carb", SAVOURY, WEIGHT),
    ),
}
