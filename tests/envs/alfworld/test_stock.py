from envs.alfworld.expert import advise
from envs.alfworld.house import House

PLACES = ("go to countertop 1", "go to countertop 2", "go to microwave 1", "go to shelf 1")


def reviewer(goal):
    house = House()

    def review(text, *actions):
        house.observe(text, (*PLACES, *actions))
        return advise(goal, house).review

    return review


def test_a_review_takes_stock_and_names_the_next_subgoal():
    review = reviewer("put a hot mug in shelf.")
    searching = "The task needs mug. I hold nothing. I saw mug nowhere. Try something new."
    assert review("You are in a room.") == review("On the countertop 1, you see a cup 1.") == searching
    here = "examine countertop 2", "take mug 1 from countertop 2"
    assert review("On the countertop 2, you see a mug 1.", *here).endswith("nothing. I saw mug 1 at countertop 2.")
    assert review("You pick up the mug 1 from the countertop 2.").endswith("mug 1, and must heat it with microwave.")
    assert review("You heat the mug 1 using the microwave 1.").endswith("I hold mug 1, now hot. It belongs in shelf.")


def test_a_review_of_two_objects_says_which_is_in_place_and_seeks_the_other():
    review = reviewer("put two mug in shelf.")
    assert review("You pick up the mug 1 from the countertop 2.").startswith("The task needs two mug. In place: none.")
    review("On the shelf 1, you see nothing.", "examine shelf 1", "move mug 1 to shelf 1")
    assert review("You move the mug 1 to the shelf 1.", "examine shelf 1", "take mug 1 from shelf 1") == (
        "The task needs two mug. In place: mug 1. I hold nothing. I saw mug nowhere else. Try something new."
    )
    review("On the countertop 1, you see a mug 2.")
    assert review("On the shelf 1, you see a mug 1.").endswith("I hold nothing. I saw mug 2 at countertop 1.")


def test_a_review_seeks_the_lamp_only_with_the_right_object_in_hand():
    review = reviewer("look at book under the desklamp.")
    wrong = review("You pick up the pen 1 from the shelf 1.", "examine shelf 1", "move pen 1 to shelf 1")
    assert wrong.endswith("I hold pen 1, and must put it down.")
    review("You move the pen 1 to the shelf 1.")
    assert review("You pick up the book 1 from the shelf 1.").endswith("I saw desklamp nowhere. Try something new.")
