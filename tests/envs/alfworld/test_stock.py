from envs.alfworld.expert import advise
from envs.alfworld.house import House

PLACES = ("go to countertop 1", "go to countertop 2", "go to microwave 1", "go to shelf 1")


def test_a_review_takes_stock_of_what_is_held_searched_and_left():
    house = House()

    def review(text, *actions):
        house.observe(text, (*PLACES, *actions))
        return advise("put a hot mug in shelf.", house).review.removeprefix("The task needs mug. ")

    assert review("You are in a room.") == "I hold nothing. I must find a mug. Not searched yet: countertop 1."
    assert review("On the countertop 1, you see a cup 1.") == (
        "I hold nothing. I found no mug at countertop 1. Not searched yet: countertop 2."
    )
    here = "examine countertop 2", "take mug 1 from countertop 2"
    assert review("On the countertop 2, you see a mug 1.", *here) == "I hold nothing. I need a mug, and mug 1 is here."
    assert review("You pick up the mug 1 from the countertop 2.") == (
        "I hold mug 1, not yet hot. Next I must heat it with microwave 1."
    )
    assert review("You heat the mug 1 using the microwave 1.") == "I hold mug 1, now hot. Now I take it to shelf 1."


def test_a_review_of_two_objects_says_which_is_in_place():
    house = House()

    def stock(text, *actions):
        house.observe(text, (*PLACES, *actions))
        return advise("put two mug in shelf.", house).review.partition(" I hold")[0]

    assert stock("You pick up the mug 1 from the countertop 2.") == "The task needs two mug. In place: none."
    here = "examine shelf 1", "move mug 1 to shelf 1"
    assert stock("On the shelf 1, you see nothing.", *here) == "The task needs two mug. In place: none."
    assert stock("You move the mug 1 to the shelf 1.") == "The task needs two mug. In place: mug 1."
