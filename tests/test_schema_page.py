import runpy
from pathlib import Path


def test_the_schema_page_is_what_the_code_gives(store):
    script = runpy.run_path(str(Path(__file__).parents[1] / "scripts/document_schema.py"))
    page = script["PAGE"].read_text(encoding="utf-8")
    assert page == script["page"](), "Run `python -m scripts.document_schema`."
    for table in store.query("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%sqlite_%'"):
        assert f"## {table['name']}\n" in page
