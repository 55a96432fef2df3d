"""The page at /, in a browser."""

import shutil

import pytest

from tests.serve.conftest import MARKUP


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
@pytest.mark.parametrize("width", [1280, 360])
def test_marking_and_filtering_change_the_list_and_text_stays_text(client, model, width):
    from playwright.sync_api import expect, sync_playwright

    problems, requests = [], []
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(str(client.base_url))
        titles = page.locator("#list span")
        expect(page.locator("#notice")).to_contain_text("popular items")

        page.get_by_label("Find an item").fill("onerror")
        expect(page.locator("#found span")).to_have_text([f"Title {MARKUP}"])
        page.locator("#found").get_by_role("button", name="Like", exact=True).click()
        expect(titles).to_have_text(model.recommend(profile={MARKUP: 5})["title"].tolist())
        expect(page.locator("#list")).to_contain_text(f"Because you liked Title {MARKUP}")

        disliked = model.recommend(profile={MARKUP: 5})["item"][0]
        page.locator("#list").get_by_role("button", name="Dislike").first.click()
        for label, text in (("genres", "comedy"), ("Start from a user", "40")):
            page.get_by_label(label).fill(text)
            page.keyboard.press("Enter")
        expected = model.recommend(
            "40", profile={MARKUP: 5, disliked: 1}, where={"genres": "comedy"}
        )
        expect(titles).to_have_text(expected["title"].tolist())
        assert page.locator("b, img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.goto(f"{client.base_url}/docs")
        expect(page.locator("body")).to_contain_text("POST /recommend")
    assert not problems and all(url.startswith(str(client.base_url)) for url in requests)
