"""The HTML report in headless Chromium."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

BINARY = Path(os.environ["INGESTIA"]).resolve()
MARKUP = ["</td></script><script>window.ran=1</script>", "'><img src=x onerror=window.ran=1>"]
FILE = "<svg onload=window.ran=1>.csv"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """The second run of a wide table, whose values, file name and descriptions hold markup."""
    root = tmp_path_factory.mktemp("project")
    padding = [f"column_{n}" for n in range(15)]
    body = {
        "table": {"schema": "s", "write_mode": "append", "description": MARKUP[0]},
        "source": {"path": "in"},
        "columns": {name: {"data_type": "string"} for name in ["city", *padding, "code"]},
        "quality_rules": {
            "short": {
                "type": "expression",
                "expr": "length(code) < 3",
                "severity": "QUARANTINE",
                "description": MARKUP[1],
            },
            "northern": {"type": "expression", "expr": "city <> 'Lima'", "severity": "WARN"},
            "named": {"type": "not_null", "params": {"column": "city"}},
        },
    }
    (root / "t.json").write_text(json.dumps({"data_dictionary": {"t": body}}))
    (root / "in").mkdir()
    deliveries = {
        "first.csv": [("Oslo", "long"), ("Oslo", "a")],
        FILE: [("Oslo", MARKUP[0]), ("Bern", MARKUP[1]), ("Riga", MARKUP[1]), ("Lima", "b")],
    }
    for name, rows in deliveries.items():
        lines = [",".join(["city", *padding, "code"])]
        lines += [",".join([city, *["some filler"] * len(padding), code]) for city, code in rows]
        (root / "in" / name).write_text("\n".join(lines) + "\n")
        subprocess.run(
            [BINARY, "apply", "t.json", "--lake", "lake", "--report", "r.html"], cwd=root, check=True
        )
    return (root / "r.html").as_uri()


@pytest.fixture
def page(browser, report):
    """Whatever a test does, the page logs nothing, asks for nothing and runs nothing from the data."""
    page, events = browser.new_context(offline=True).new_page(), []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(error.message))
    page.on("request", lambda request: events.append(request.url))
    page.goto(report)
    yield page
    assert page.evaluate("window.ran") is None
    assert events == [report]
    page.context.close()


def shown(page, selector):
    return page.locator(f"{selector}:visible").all_inner_texts()


def test_markup_in_the_data_is_shown_as_text(page):
    expect(page.locator("h1")).to_contain_text("Applied, with 3 rows set aside")
    assert shown(page, "mark") == [MARKUP[0], MARKUP[1], MARKUP[1], "Lima"]
    assert shown(page, ".file") == [f"in/{FILE}"] * 2
    assert shown(page, ".commonest th") == [MARKUP[1], MARKUP[0]]
    assert page.locator("script").count() == 1 and page.locator("img, [onload]").count() == 0
    expect(page.locator(".rule").first).to_contain_text("The run before: 1 of 2 rows (50.0%).")


def test_the_filter_finds_rules_and_rows(page):
    page.keyboard.press("/")
    page.keyboard.type("bern")
    assert shown(page, ".rule .tag code") == ["short"] and shown(page, "mark") == [MARKUP[1]]
    expect(page.get_by_role("status")).to_contain_text("Showing 1 of 4")
    page.get_by_role("searchbox").fill("named")
    assert shown(page, ".rule") == [] and shown(page, ".rules th") == ["named"]
    page.get_by_role("searchbox").fill(MARKUP[1] + "!")
    expect(page.get_by_role("status")).to_contain_text("Nothing matches")
    page.keyboard.press("Escape")
    assert shown(page, ".rule .tag code") == ["short", "northern"] and shown(page, ".rules th") == []
    page.get_by_label("Severity").select_option("WARN")
    assert shown(page, ".rule .tag code") == ["northern"]


def test_keys_move_between_rules_and_fold_them(page):
    for key in "jjjk":
        page.keyboard.press(key)
    expect(page.locator(":focus")).to_contain_text("northern")
    page.keyboard.press("Enter")
    assert "Lima" not in shown(page, "mark")


def test_it_suits_dark_and_narrow_screens_and_paper(page):
    def brightness():
        return page.evaluate("+getComputedStyle(document.body).color.match(/\\d+/)[0]")

    assert brightness() < 64
    page.emulate_media(color_scheme="dark")
    assert brightness() > 192
    page.set_viewport_size({"width": 360, "height": 700})
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert shown(page, ".rules th") == ["named"]
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.emulate_media(media="print")
    assert brightness() < 64 and shown(page, "input") == []


def test_a_failing_cell_far_to_the_right_is_in_sight(page):
    page.locator(".samples").first.evaluate("box => box.scrollIntoView({block: 'center'})")
    expect(page.locator("mark").first).to_be_in_viewport()
