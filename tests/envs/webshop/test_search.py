import pytest

from envs.webshop.indexing import IndexBuilder
from envs.webshop.search import Analyser


def index_of(texts):
    builder = IndexBuilder()
    for asin, text in texts.items():
        builder.add(asin, text)
    return builder.finish(lambda share: None)


def test_rankings_agree_with_lucenes(sample_catalogue, reference):
    cases = reference("webshop_search.jsonl")
    pairs = [(sample_catalogue.search(case["query"]), case["asins"]) for case in cases]
    first_hits = sum(ours[0] == theirs[0] for ours, theirs in pairs)
    top_tens = sum(len(set(ours[:10]) & set(theirs[:10])) / len(theirs[:10]) for ours, theirs in pairs)
    print(f"first hit {first_hits}, top ten {top_tens:.1f}")
    assert len(cases) == 100
    assert first_hits >= 98
    assert top_tens >= 99
    assert all(len(ours) == len(theirs) for ours, theirs in pairs)


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("The Men's running-shoes", ["men", "run", "shoe"]),
        ("1,000.5 oz, no.21 u.s.a. x", ["1,000.5", "oz", "21", "u.s.a", "x"]),
        ("as us generously", ["us", "gener"]),
        ("kid\N{RIGHT SINGLE QUOTATION MARK}s", ["kid"]),
    ],
)
def test_terms(text, terms):
    assert Analyser().terms(text) == terms


def test_ties_go_to_the_lower_asin_even_at_the_cut():
    index = index_of({f"A{number:02}": "mug" for number in reversed(range(70))})
    assert index.search("mugs") == [f"A{number:02}" for number in range(50)]


def test_only_products_that_share_a_term_are_listed_and_a_repeated_word_counts_again():
    index = index_of({"A": "red", "B": "blue", "C": "the", "D": ""})
    assert index.search("red blue") == ["A", "B"]
    assert index.search("red blue blue") == ["B", "A"]
    assert index.search("the green") == index.search("") == []
