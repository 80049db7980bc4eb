"""The shape of the import graph, counting imports inside functions and those for type checking."""

from graphlib import TopologicalSorter

import grimp
import pytest


@pytest.fixture(scope="module")
def imports():
    graph = grimp.build_graph("sag_tui", "engine", "envs", exclude_type_checking_imports=False, cache_dir=None)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def test_no_modules_import_one_another_in_a_circle(imports):
    # A circle raises an error that lists it.
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("envs.protocol") < order.index("sag_tui.inspector.app")


def test_only_the_app_imports_the_screens_that_it_opens(imports):
    screens = {module for module in imports if module.startswith("sag_tui.inspector.screens.")}
    shared = {f"sag_tui.inspector.screens.{name}" for name in ("base", "dialogs", "episode")}
    assert {module for module in imports if imports[module] & (screens - shared)} == {"sag_tui.inspector.app"}
