"""Webhooks, on the page."""

import contextlib

import pytest
import standardwebhooks

from kbfs import AsyncStore
from tests.events.test_webhooks import Receiver
from tests.support import wait_for
from tests.web.browsing import press, shows


@pytest.fixture
def receiver():
    with contextlib.closing(Receiver()) as receiver:
        yield receiver


def test_a_webhook_is_added_signs_with_its_secret_fails_and_is_removed(store, scriptless, receiver):
    store.seed({})
    page = scriptless
    press(page, "Webhooks")
    press(page, "Add a webhook")
    page.get_by_label("Base", exact=False).and_(page.locator("select")).select_option("kb")
    page.get_by_label("base.changed").check()
    for url, words in (("no url", "That is no URL"), (receiver.url, "base.changed of kb")):
        page.get_by_label("URL").fill(url)
        press(page, "Add")
        shows(page, words)
    secret = page.get_by_label("The new webhook's secret").input_value()
    page.reload()
    assert secret not in page.content()
    store.put("a", "1")
    assert [each["type"] for each in receiver.events(1)] == ["base.changed"]
    headers, body = receiver.requests[0]
    standardwebhooks.Webhook(secret).verify(body, headers)

    receiver.status = 500
    store.put("a", "2")
    wait_for(lambda: store.api(AsyncStore.webhooks)[0].failures)
    page.reload()
    for words in ("Failing", "500", "last delivered"):
        shows(page, words)
    press(page, f"Remove {store.api(AsyncStore.webhooks)[0].id}")
    shows(page, "There are no webhooks")


def test_a_double_click_adds_one_and_removes_one(store, site, receiver):
    page = site.follow(site.click_twice("/new-webhook", url=receiver.url))
    assert "whsec_" in page.text and page.headers["cache-control"] == "no-store"
    (made,) = store.api(AsyncStore.webhooks)
    assert "Removed webhook" in site.follow(site.click_twice("/webhooks", id=made.id)).text
