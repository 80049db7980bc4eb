import hashlib
import re

import pytest

from envs.errors import BadInputError
from envs.webshop.hard_starter import hard_listings


def test_no_product_has_the_code_of_another():
    codes = [listing.product.asin for listing in hard_listings()]
    assert len(set(codes)) == len(codes)


def test_many_goals_word_an_option_unlike_the_page():
    requests = [request for listing in hard_listings() for request in listing.requests.get("starter", ())]
    unlike = [any(option not in request.text for option in request.options) for request in requests if request.options]
    assert 0.3 < sum(unlike) / len(unlike) < 0.7


def test_the_first_result_is_often_over_the_limit(open_shop):
    shop, over = open_shop("starter_hard_train"), 0
    for task in shop.tasks()[:100]:
        start = shop.reset(task.id)
        price = re.search(r"\$([\d.]+)", shop.step(start.actions[0]).text)[1]
        over += float(price) > float(re.search(r"lower than ([\d.]+)", start.goal)[1])
    assert 20 < over < 50


def test_the_shop_stays_as_stored_runs_played_it():
    assert hashlib.sha256(repr(list(hard_listings())).encode()).hexdigest()[:12] == "26284ca66b51"


@pytest.mark.parametrize(
    ("split", "other"), [("starter_hard_train", "starter_train"), ("starter", "starter_hard_train")]
)
def test_a_task_of_the_other_generated_shop_is_refused(open_shop, split, other):
    with pytest.raises(BadInputError, match=f"Use --split {other}"):
        open_shop(split).reset(f"{other}/0")
