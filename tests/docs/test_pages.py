"""The pages agree with one another and with the source."""

import re

from tests.docs.pages import ROOT, prose

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def source(*patterns):
    return "\n".join(file.read_text() for pattern in patterns for file in ROOT.glob(f"src/touchstone/{pattern}"))


def listed_reasons():
    first_cells = re.findall(r"^\| (`.*?) \|", prose("docs/troubleshooting.md"), re.MULTILINE)
    return set(re.findall(r"`([a-z-]+)`", " ".join(first_cells)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", text):
        name, _, anchor = target.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def test_every_listed_reason_is_in_the_source():
    code, listed = source("**/*.py"), listed_reasons()
    assert listed
    assert [reason for reason in listed if f'"{reason}"' not in code] == []


def test_links_and_their_anchors_resolve():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_every_page_is_linked_from_another():
    linked = {target for page in PAGES for target, _ in links(page) if target != page}
    assert [page.name for page in PAGES[1:] if page not in linked] == []
