"""The manual's links lead somewhere, and its index is complete."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def relative_links(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def test_every_relative_link_and_anchor_resolves():
    links = [(page, path, anchor) for page in PAGES for path, anchor in relative_links(page)]
    broken = [
        f"{page.relative_to(ROOT)}: {path}#{anchor}"
        for page, path, anchor in links
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert len(links) > 100 and broken == []


def test_every_page_is_in_an_index():
    indexes = [ROOT / "README.md", ROOT / "docs/README.md", ROOT / "docs/internals.md"]
    listed = {path for index in indexes for path, _ in relative_links(index)}
    assert set(PAGES) - listed == {ROOT / "README.md"}
