import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_schema_page_is_what_the_code_gives(store):
    script = runpy.run_path(str(ROOT / "scripts/document_schema.py"))
    page = script["PAGE"].read_text(encoding="utf-8")
    assert page == script["page"](), "Run `python -m scripts.document_schema`."
    for table in store.query("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%sqlite_%'"):
        assert f"## {table['name'].removeprefix('branch_')}\n" in page


def test_the_options_page_is_what_the_settings_give():
    script = runpy.run_path(str(ROOT / "scripts/document_options.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "Run `python -m scripts.document_options`."


def test_links_and_source_paths_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        text = page.read_text(encoding="utf-8")
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert not anchor or anchor in anchors, f"{page.name} links to {name}#{anchor}"
        for path in re.findall(r"`((?:engine|sag_tui|scripts|tests)/[\w/.]*)`", text):
            assert (ROOT / path).exists(), f"{page.name} names {path}"
