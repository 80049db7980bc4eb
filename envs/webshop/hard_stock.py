"""The words of the hard starter shop. Each list is separated by commas."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Department:
    nouns: str
    qualities: str
    uses: str
    """Each reads well after "for"."""
    groups: str
    """The names of the option groups that its products may have."""


DEPARTMENTS = {
    "beauty": Department(
        "face mask, lip gloss, nail polish, hair clip, shower cap, eye cream, body wash, hair dye, mouthwash, "
        "toothbrush, foot scrub, wig, hand soap, mascara, razor, bath sponge, comb, cologne, dental floss, "
        "hair dryer, face powder, tweezers, spray bottle, beard oil",
        "long lasting, high quality, easy to use, cruelty free, non toxic, anti aging, alcohol free, travel size, "
        "easy to clean, plant based, fragrance free, eco friendly",
        "dry skin, women, men, kids, curly hair, salons, sensitive skin, travel",
        "color, scent, volume, pack, style",
    ),
    "electronics": Department(
        "phone case, hdmi cable, power bank, webcam, earbuds, watch band, screen protector, router, soundbar, "
        "projector, binoculars, wall charger, mouse, microphone, remote control, car stereo, tablet, antenna, "
        "memory card, photo backdrop, alarm clock, mini pc, ring light, adapter",
        "high speed, heavy duty, plug and play, hands free, dual band, easy to install, high definition, "
        "dust proof, fast charging, ultra slim, quick release, low power",
        "gaming, cars, laptops, streaming, the office, travel, outdoor use, home theater",
        "color, length, pack, style, dimensions",
    ),
    "fashion": Department(
        "hoodie, leggings, sandals, tank top, jeans, slippers, blazer, pajamas, sneakers, swimsuit, cardigan, "
        "loafers, shorts, polo shirt, maxi dress, vest, socks, jumpsuit, skirt, parka, clogs, sweatpants, "
        "blouse, bathrobe",
        "machine washable, loose fit, long sleeve, slip resistant, high waist, quick dry, classic fit, "
        "moisture wicking, fleece lined, open toe, regular fit, soft cotton",
        "women, men, teen girls, daily wear, the gym, summer, winter, work",
        "color, clothes, shoes, style",
    ),
    "garden": Department(
        "curtains, coffee table, throw pillow, floor lamp, bed frame, wall art, ottoman, nightstand, mirror, "
        "shoe rack, blanket, office chair, chandelier, sofa, storage bin, door mat, mattress, tv stand, vase, "
        "window film, bench, tablecloth, wardrobe, picture frame",
        "easy to assemble, space saving, solid wood, mid century, faux leather, ready to hang, super soft, "
        "stainless steel, easy to clean, heavy duty, hand painted, wall mounted",
        "the living room, the bedroom, the kitchen, the dining room, small spaces, the patio, kids, the hallway",
        "color, dimensions, pack, style, length",
    ),
    "grocery": Department(
        "trail mix, hot sauce, protein bars, cookies, olive oil, cake topper, drink mix, crackers, seasoning, "
        "gummies, dried fruit, pasta, gift basket, iced tea, oatmeal, syrup, peanut butter, soup, potato chips, "
        "sprinkles, coffee creamer, canned tuna, pretzels, jam",
        "gluten free, non gmo, low calorie, dairy free, keto friendly, ready to eat, sugar free, high protein, "
        "shelf stable, hand crafted, individually wrapped, certified organic",
        "parties, baking, kids, lunch boxes, camping, the holidays, breakfast, snacking",
        "flavor, weight, pack, volume, style",
    ),
}

COLOURS = (
    "black, white, navy, grey, red, pink, teal, khaki, beige, purple, orange, yellow, brown, green, blue, silver, "
    "burgundy, ivory, coral, olive"
)
SHADES = "dark, light, heather, matte, deep, pale"
WORDS = {
    "scent": "fresh linen, sandalwood, tea tree, eucalyptus, ocean breeze, wild berry, unscented, argan, cucumber",
    "flavor": "original, smoky bbq, salted toffee, blueberry, spicy ranch, sour apple, variety pack, hazelnut, plain",
    "style": "modern, vintage, floral, with stand, set of two, starter kit, round, square, striped, upgraded, basic",
}
CLOTHES_SIZES = {
    "x-small": "extra small",
    "small": "small",
    "medium": "medium",
    "large": "large",
    "x-large": "extra large",
    "xx-large": "2xl",
    "3x-large": "3xl",
}
NUMBERS = {1: "one", 2: "two", 3: "three", 4: "four", 6: "six", 8: "eight", 10: "ten", 12: "twelve"}

OPENINGS = (
    "i need, i want, i'm looking for, i would like, i am searching for, show me, i want to buy, can you find, "
    "get me, i'd like to order, shop for, i am interested in, help me find"
)
AFTERTHOUGHTS = "also choose {}, pick the {} one, it should be {}, i prefer {}, make sure that it is {}, get it in {}"
