import re


def test_the_rule_wins_every_training_goal_from_what_the_pages_show(open_shop):
    shop, reviews, own_choices = open_shop("starter_train"), [], 0
    for task in shop.tasks():
        observation = shop.reset(task.id)
        limit = float(re.search(r"lower than ([\d.]+)", observation.goal)[1])
        for _ in range(15):
            advice = shop.advice()
            assert advice.review_action in observation.actions
            if observation.world["page"] == "results":
                listed = re.findall(r"^\[(\w+)\] \$([\d.]+)", observation.text, re.MULTILINE)
                assert advice.review_action == next(f"click[{asin}]" for asin, price in listed if float(price) <= limit)
            reviews.append(advice.review)
            own_choices += advice.review_action != advice.action
            if (observation := shop.step(advice.review_action)).done:
                break
        assert observation.success, task
    assert own_choices
    for check in ("is over.", "is not offered.", "I have seen", "Left to choose: nothing."):
        assert any(check in review for review in reviews), check


def test_the_rule_compares_the_right_numbers_and_chooses_in_every_group(open_shop):
    shop, verdicts = open_shop("starter_hard_train"), set()
    for task in shop.tasks()[:40]:
        observation = shop.reset(task.id)
        while not observation.done:
            advice, page = shop.advice(), observation.text
            for price, limit, verdict in re.findall(r"\$([\d.]+) against \$(\d+) is (\w+)", advice.review):
                assert f"${price}" in page and f"lower than {limit}.00" in observation.goal
                assert verdict == ("within" if float(price) <= float(limit) else "over")
                verdicts.add(verdict)
            observation = shop.step(advice.review_action)
        assert all("(chosen)" in group for group in page.splitlines()[1:-1])
    assert verdicts == {"within", "over"}
