"""The static catalog in headless Chromium, opened from disk."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

BINARY = Path(os.environ["INGESTIA"]).resolve()
MARKUP = "</script><img src=x onerror=window.ran=1>"
ODD = "<i>é#&\"'"


def define(root, name, source, columns, **table):
    body = {
        "table": {"schema": "s", "write_mode": "overwrite", **table},
        "source": source,
        "columns": {name: {"data_type": "int", **more} for name, more in columns.items()},
    }
    (root / f"{name}.json").write_text(json.dumps({"data_dictionary": {name: body}}))


def catalog(root):
    subprocess.run([BINARY, "docs", ".", "--out", "site"], cwd=root, check=True)
    return (root / "site").as_uri()


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    root = tmp_path_factory.mktemp("shop")
    (root / "ingestia.yaml").write_text("{}")
    orders = {
        "qty": {"description": "Pieces of the crème brûlée."},
        "Price": {"target_column": "price", "tags": ["money"]},
        "total": {"transform_expr": "qty * price"},
        "shop": {"description": MARKUP},
        "odd": {"target_column": ODD},
    }
    define(
        root, "orders", {"path": "in/*.csv"}, orders, description="What was sold.", tags=["finance", MARKUP]
    )
    query = {"query": "SELECT shop, sum(total) AS revenue FROM s.orders GROUP BY shop"}
    consumers = [{"name": "Takings", "columns": ["revenue"]}, {"name": MARKUP, "columns": ["shop"]}]
    define(root, "totals", query, {"shop": {}, "revenue": {}}, consumers=consumers)
    return catalog(root)


@pytest.fixture
def page(browser):
    """Whatever a test does, the pages log nothing, load only files and run nothing from a dictionary."""
    page, faults = browser.new_context(offline=True).new_page(), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("request", lambda request: request.url.startswith("file:") or faults.append(request.url))
    page.on("requestfailed", lambda request: faults.append(request.url))
    yield page
    assert page.evaluate("window.ran") is None
    assert faults == []
    page.context.close()


def found(page, words):
    page.get_by_role("searchbox").fill(words)
    return page.locator("#results .name").all_inner_texts()


def test_search_finds_tables_columns_descriptions_and_tags(page, shop):
    page.goto(f"{shop}/index.html")
    assert found(page, "TOTAL") == ["total", "totals"]
    assert found(page, "orders") == ["orders"]
    assert found(page, "was sold") == found(page, "finance") == ["orders"]
    assert found(page, "creme") == ["qty"]
    assert found(page, "totals shop") == found(page, "totals.shop") == ["shop"]
    assert found(page, "takings") == ["Takings"]
    assert found(page, "onerror") == [MARKUP, "orders", "shop"]
    assert found(page, "([") == []
    expect(page.get_by_role("status").first).to_have_text("Nothing matches.")
    page.keyboard.press("Escape")
    page.get_by_role("link", name="money").click()
    expect(page.locator("#results .name")).to_have_text(["price"])


def test_the_keyboard_leads_from_a_search_to_a_trace(page, shop):
    page.goto(f"{shop}/index.html")
    page.keyboard.press("/")
    page.keyboard.type("price")
    for key in ["ArrowDown", "Enter"]:
        page.keyboard.press(key)
    expect(page.get_by_role("heading", level=1)).to_have_text("orders")
    expect(page.locator(".node button.traced")).to_have_text(["Price", "price", "total", "revenue"])
    expect(page.locator(".edge.traced")).to_have_count(4)
    expect(page.locator(".node.aside b")).to_have_text([MARKUP])
    expect(page.locator("#steps")).to_contain_text("revenue = sum(total)")

    page.locator(".node.focus").get_by_role("button", name="qty").focus()
    page.keyboard.press("Enter")
    expect(page.locator(".node button.traced")).to_have_text(["qty", "qty", "total", "revenue"])
    expect(page.locator(".node button[aria-pressed=true]")).to_be_focused()
    page.go_back()
    expect(page.locator(".node button[aria-pressed=true]")).to_have_text("price")


def test_a_trace_goes_on_from_table_to_table(page, shop):
    page.goto(f"{shop}/tables/main.s.totals.html")
    page.get_by_role("button", name="Trace revenue").click()
    expect(page.locator(".node button.traced")).to_have_text(
        ["qty", "Price", "qty", "price", "total", "revenue"]
    )
    page.locator(".node").get_by_role("button", name="total").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("orders")
    page.get_by_label("Column to trace").select_option(label=ODD)
    expect(page.locator(".node button.traced")).to_have_text(["odd", ODD])
    page.get_by_role("button", name="Trace shop").click()
    expect(page.locator("#steps")).to_contain_text("the rows of main.s.totals (group by)")


def test_the_whole_project_is_drawn_from_left_to_right(page, shop):
    page.goto(f"{shop}/lineage.html")
    boxes = {node.locator("b").inner_text(): node.bounding_box() for node in page.locator(".node").all()}
    assert boxes["in/*.csv"]["x"] < boxes["orders"]["x"] < boxes["totals"]["x"] < boxes["Takings"]["x"]
    assert abs(boxes["Takings"]["y"] - boxes[MARKUP]["y"]) > boxes["Takings"]["height"]
    page.locator(".node").get_by_role("link", name="orders").click()
    page.get_by_role("link", name="Open its page").click()
    expect(page.get_by_text(MARKUP).first).to_be_visible()


@pytest.mark.parametrize("path", ["index.html", "lineage.html", "tables/main.s.orders.html#column=total"])
def test_a_page_fits_a_phone_and_follows_its_colours(page, shop, path):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{shop}/{path}")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light


def test_a_thousand_tables_are_searched_and_only_the_nearest_drawn(page, tmp_path):
    for n in range(1000):
        source = {"table": f"s.t{(n - 1) // 2}"} if n else {"path": "in"}
        define(tmp_path, f"t{n}", source, {"id": {}, f"own_{n}": {"transform_expr": "id + 1"}})
    page.goto(f"{catalog(tmp_path)}/index.html")
    assert len(found(page, "own")) == 50
    assert found(page, "own_999") == ["own_999"]
    page.keyboard.press("Enter")
    expect(page.locator(".node")).to_have_count(11)
    page.locator(".node", has_text="t0").get_by_role("button", name="id").click()
    expect(page.locator(".node")).to_have_count(120)
    expect(page.locator("#caption")).to_contain_text("881 more nodes")
