"""What a person does in a browser."""

from playwright.sync_api import expect


def press(page, name):
    """Every action here leads to another page."""
    button = page.get_by_role("button", name=name, exact=True)
    with page.expect_navigation():
        button.or_(page.get_by_role("link", name=name, exact=True)).last.click()


def shows(page, text):
    expect(page.locator("main")).to_contain_text(text)
