"""What the browser tests share."""

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)></textarea>"


def sign_in(page, service, name="Desk", key=None):
    page.goto(f"{service.url}/sign-in?next=/review")
    page.get_by_label("Your name").fill(name)
    if key:
        page.get_by_label("Key", exact=True).fill(key)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url("**/review")


def shows(page, text):
    expect(page.locator("main")).to_contain_text(text, timeout=30_000)


def assert_sound(page):
    """No markup got in, nothing is wider than a phone, and axe-core finds nothing serious."""
    assert page.locator("main img").count() == 0
    for scheme, width in (("light", 1280), ("dark", 390)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width, page.url
        assert serious_findings(page) == [], page.url


def serious_findings(page):
    return [
        (one["id"], node["html"])
        for one in Axe().run(page).response["violations"]
        if one["impact"] in ("serious", "critical")
        for node in one["nodes"][:3]
    ]
