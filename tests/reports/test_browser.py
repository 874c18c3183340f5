"""The page in headless Chromium, on a laptop, on a phone and on paper."""

import os
import shutil

import pytest

import posterity as po
from posterity.models.catalog import CATALOG

# Everything that sticks out of the window, out of its cell or out of its figure, and labels that run into each other.
FAULTS = """() => {
    const faults = [], box = each => each.getBoundingClientRect();
    document.querySelectorAll("details").forEach(each => each.open = true);
    if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
    for (const each of document.querySelectorAll("table, th, td, pre, p, li, figcaption")) {
        const outside = box(each).right > box(each.closest("section, header")).right + 1;
        if (outside || each.scrollWidth > each.clientWidth + 1) faults.push(`overflows: ${each.textContent.slice(0, 60)}`);
        if (each.matches("thead th") && /^(Parameters|Probability)/.test(each.textContent)) {
            const word = document.createRange();
            word.selectNode(each.firstChild);
            if (word.getClientRects().length > 1) faults.push(`split: ${each.textContent}`);
        }
    }
    for (const svg of document.querySelectorAll("svg")) {
        const frame = box(svg), labels = [...svg.querySelectorAll("text")].filter(each => each.textContent.trim());
        labels.forEach((label, position) => {
            const a = box(label), name = label.textContent;
            if (a.left < frame.left - 1 || a.right > frame.right + 1 || a.top < frame.top - 1 || a.bottom > frame.bottom + 1)
                faults.push(`clipped: ${name}`);
            if (parseFloat(getComputedStyle(label).fontSize) * svg.getScreenCTM().a < 8) faults.push(`tiny: ${name}`);
            for (const b of labels.slice(0, position).map(box))
                if (Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2)
                    faults.push(`overlaps: ${name}`);
        });
    }
    return faults;
}"""  # noqa: E501


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if executable is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.mark.parametrize("result", ["curves", "cars", "several", "awkward"])
def test_the_page_is_quiet_and_nothing_is_cut_off(browser, page_of, result, request):
    assert_clean(browser, page_of(request.getfixturevalue(result)))


@pytest.mark.slow
@pytest.mark.parametrize("name", CATALOG)
def test_every_catalog_entry_has_a_clean_page(browser, page_of, penguins, name):
    assert_clean(browser, page_of(po.fit(CATALOG[name].make_example(), penguins, draws=1000, seed=1)))


def assert_clean(browser, path):
    address, events = path.as_uri(), []
    with browser.new_page() as page:
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", events.append)
        page.on("request", lambda asked: asked.url.startswith((address, "data:")) or events.append(asked.url))
        page.goto(address)
        assert page.locator("svg text").count() > 0
        for media, width in (("screen", 1280), ("screen", 820), ("screen", 390), ("print", 680)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(FAULTS) == [], (media, width)
    assert events == []


def test_markup_in_labels_is_shown_as_it_was_written(browser, page_of, awkward):
    with browser.new_page() as page:
        page.goto(page_of(awkward).as_uri())
        assert page.locator("img, script").count() == 0
        text = page.inner_text("main")
        assert all(each in text for each in ("<img src=x onerror=console.error(1)>", "{{ 7*7 }} $ &amp;", "\\x1b[2J"))
        assert {"$a^$ or $b", "_[bold red]x[/]"} <= {each.strip() for each in page.locator("text").all_text_contents()}
