"""Joins the three data files into products with their instructions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from envs.webshop.files import DataFiles, check_is_whole, damaged_file, read_object, stream_array
from envs.webshop.goals import Request, human_requests, synthetic_requests
from envs.webshop.products import NO_ATTRIBUTES, Product, is_usable_asin, read_product


@dataclass(frozen=True)
class Listing:
    product: Product
    requests: dict[str, list[Request]]
    """By kind of goal."""


def read_listings(files: DataFiles, on_share: Callable[[float], None]) -> Iterator[Listing]:
    check_is_whole(files.products, b"[]")
    human_records = read_object(files.human_goals) if files.human_goals else {}
    attribute_entries = read_object(files.attributes)
    seen: set[str] = set()
    for number, record in enumerate(stream_array(files.products, on_share), start=1):
        at_fault = files.products
        try:
            asin = record["asin"]
            if not is_usable_asin(asin) or asin in seen:
                continue
            at_fault = files.human_goals or at_fault
            human = human_requests(human_records.get(asin, ()))
            at_fault = files.attributes
            entry = attribute_entries.pop(asin, {})
            attributes, synthetic = list(entry.get("attributes", NO_ATTRIBUTES)), synthetic_requests(entry)
            at_fault = files.products
            product = read_product(record, attributes)
        except (AttributeError, KeyError, TypeError) as error:
            fault = f"has no {error}" if isinstance(error, KeyError) else f"has the wrong shape ({error})"
            raise damaged_file(at_fault, f"the entry for product {number} {fault}") from error
        seen.add(asin)
        yield Listing(product, {"human": human, "synthetic": synthetic})
    if not seen:
        raise damaged_file(files.products, "it holds no products")
