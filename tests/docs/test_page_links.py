"""Every relative link and anchor in the tracked Markdown files resolves, and the index lists every page."""

import posixpath
import re
import subprocess
from html.parser import HTMLParser
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options

ROOT = Path(__file__).resolve().parents[2]
INDEX = "docs/README.md"


class Page(HTMLParser):
    """The links and anchors of a Markdown file, as GitHub renders it."""

    def __init__(self, markdown):
        super().__init__()
        self.links, self.anchors, self.heading = [], set(), None
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, options=Options.CMARK_OPT_UNSAFE))

    def handle_starttag(self, tag, attrs):
        self.links += [value for name, value in attrs if name in ("href", "src")]
        self.anchors |= {value for name, value in attrs if name in ("id", "name")}
        if re.fullmatch("h[1-6]", tag):
            self.heading = ""

    def handle_data(self, data):
        if self.heading is not None:
            self.heading += data

    def handle_endtag(self, tag):
        if re.fullmatch("h[1-6]", tag):
            slug = re.sub(r"[^\w\- ]", "", self.heading.lower()).replace(" ", "-")
            anchor, repeats = slug, 0
            while anchor in self.anchors:
                repeats += 1
                anchor = f"{slug}-{repeats}"
            self.anchors.add(anchor)
            self.heading = None


class Repository:
    """Links resolve against tracked files only, since an untracked file is missing from every other clone."""

    def __init__(self, files, read):
        self.paths = {*files, *(str(folder) for file in files for folder in PurePosixPath(file).parents)}
        self.pages = {file: Page(read(file)) for file in files if file.endswith(".md")}

    def relative_links(self, name):
        """Each relative link of a page: its text, its target's path from the root, and its anchor."""
        for link in self.pages[name].links:
            url = urlsplit(link)
            if not url.scheme and not url.netloc:
                path = posixpath.join(posixpath.dirname(name), unquote(url.path)) if url.path else name
                yield link, posixpath.normpath(path), unquote(url.fragment)

    def broken_links(self):
        for name in self.pages:
            for link, target, anchor in self.relative_links(name):
                if target not in self.paths:
                    yield f"{name}: {link}: no such tracked file"
                elif anchor and not (target in self.pages and anchor in self.pages[target].anchors):
                    yield f"{name}: {link}: no such heading"

    def unlisted_pages(self):
        listed = {INDEX, *(target for _, target, _ in self.relative_links(INDEX))}
        return [name for name in self.pages if name.startswith("docs/") and name not in listed]


@pytest.fixture(scope="module")
def repository():
    files = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")[:-1]
    assert INDEX in files
    return Repository(files, lambda file: (ROOT / file).read_text(encoding="utf-8"))


def test_every_relative_link_resolves(repository):
    broken = list(repository.broken_links())
    assert not broken, "\n".join(broken)


def test_the_index_lists_every_page(repository):
    assert repository.unlisted_pages() == []


def small_repository(index):
    page = "# The `--out` flag, again\n\n## Twice\n\n## Twice\n\n```sh\n# comment\n```\n"
    files = {INDEX: index, "docs/a/page.md": page, "docs/a/chart.svg": "", "LICENSE": ""}
    return Repository(files, files.get)


@pytest.mark.parametrize(
    "markdown",
    [
        "[x](a/page.md#the---out-flag-again) [x](a/page.md#twice-1)",
        "# Here\n[x](#here) [x](../LICENSE) [x](a/) ![x](a/chart.svg)",
        "[x](https://example.com/gone.md) `[x](gone.md)`\n```\n[x](gone.md)\n```",
    ],
)
def test_a_sound_link_passes(markdown):
    assert list(small_repository(markdown).broken_links()) == []


@pytest.mark.parametrize(
    "markdown",
    [
        "[x](a/gone.md)",
        "[x](a/Page.md)",
        "[two\nlines](a/page.md#gone)",
        "[x](a/page.md#twice-2)",
        "[x](a/page.md#comment)",
        "[x](#gone)",
        "[x](../LICENSE#gone)",
        "[x](../../LICENSE)",
        "![x](gone.png)",
        '<img src="gone.png">',
        "[x][name]\n\n[name]: gone.md",
        "| a |\n|---|\n| [x](gone.md) |",
    ],
)
def test_a_broken_link_is_found(markdown):
    assert len(list(small_repository(markdown).broken_links())) == 1


def test_an_unlisted_page_is_found():
    assert small_repository("`a/page.md`").unlisted_pages() == ["docs/a/page.md"]
    assert small_repository("[x](a/page.md#twice)").unlisted_pages() == []
