"""One tab of a browser, driven so that its back/forward cache can be on.

Playwright switches that cache off, and drives only its own build of Firefox. So these use each
browser's own protocol: DevTools for Chromium, and Marionette for Debian's Firefox.
"""

import contextlib
import json
import shutil
import subprocess

from marionette_driver.errors import MarionetteException
from marionette_driver.marionette import Marionette
from playwright.sync_api import Error, sync_playwright

from tests.support import wait_for

_NO_CACHE = "--disable-back-forward-cache"
# A page that is about to be left gets a mark, so that the next one can be told from it.
_STATE = "document.documentElement.dataset.state"
_MAIN = ":is(main, .login-card)"  # of kbfs's pages, and of the identity provider's
_IS_LOADED = f"document.readyState == 'complete' && !!document.querySelector('{_MAIN}')"
_MARK = f"""{_STATE} = 'old', window.addEventListener('pageshow', (event) => {{
    if (event.persisted) {_STATE} = 'cached' }})"""


class Tab:
    def __init__(self, evaluate, insert):
        self._evaluate, self._insert = evaluate, insert
        self.cache_hits = 0

    def _leave(self, script):
        self._evaluate(_MARK)
        # Marionette runs a script again on the next page, if that comes before its answer.
        self._evaluate(f"{_STATE} == 'old' && window.setTimeout(() => {{ {script} }})")

        def arrival():
            with contextlib.suppress(Error, MarionetteException):
                state = self._evaluate(f"{_IS_LOADED} && ({_STATE} ?? 'fresh')")
                return state != "old" and state

        self.cache_hits += wait_for(arrival, 60) == "cached"

    def goto(self, address):
        self._leave(f"location = {json.dumps(address)}")

    def go(self, *steps):
        for step in steps:
            self._leave(f"history.go({step})")

    def reload(self):
        self._leave("location.reload()")

    def press(self, name):
        controls = "[...document.querySelectorAll('main a, button')]"
        found = f"{controls}.findLast(each => each.textContent == {json.dumps(name)})"
        assert self._evaluate(f"!!{found}"), self.shown()
        self._leave(f"window.confirm = () => true; {found}.click()")

    def fill(self, name, text):
        self._evaluate(f"{self._field(name)}.focus(), {self._field(name)}.select()")
        self._insert(text)

    def value(self, name):
        return self._evaluate(f"{self._field(name)}.value")

    def shown(self):
        return self._evaluate(f"document.querySelector('{_MAIN}').innerText")

    def _field(self, name):
        return f"document.querySelector('{_MAIN} [name={name}]')"


@contextlib.contextmanager
def chromium(*, cached):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("chromium-browser"),
            ignore_default_args=[_NO_CACHE] * cached or None,
        )
        page = browser.new_page()
        page.on("dialog", lambda leaving: leaving.accept())
        tools = page.context.new_cdp_session(page)

        def evaluate(script):
            answer = tools.send("Runtime.evaluate", {"expression": script, "userGesture": True})
            assert "exceptionDetails" not in answer, answer
            return answer["result"].get("value")

        yield Tab(evaluate, lambda text: tools.send("Input.insertText", {"text": text}))
        browser.close()


@contextlib.contextmanager
def firefox(profile):
    """Marionette itself turns off Firefox's updates and reports."""
    profile.mkdir()
    (profile / "user.js").write_text('user_pref("marionette.port", 0);')
    command = [shutil.which("firefox-esr") or "firefox", "--headless", "--marionette"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, "--profile", profile], **quiet) as process:
        try:
            told = profile / "MarionetteActivePort"
            port = int(wait_for(lambda: told.exists() and told.read_text(), 90))
            driver = Marionette(port=port)
            driver.start_session({"unhandledPromptBehavior": "accept", "acceptInsecureCerts": True})

            driver.navigate("about:blank")  # its first page may still be loading

            def evaluate(script):
                return driver.execute_script(f"return {script}", sandbox=None)

            yield Tab(evaluate, lambda text: driver.get_active_element().send_keys(text))
            driver.delete_session()
        finally:
            process.terminate()
