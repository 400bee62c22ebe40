import contextlib
import http.client
import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, urlencode, urlsplit

import pytest
from playwright.sync_api import sync_playwright

from tests.support import FORK, WITH_THE_PAGE


class Site:
    """`kbfs serve`, and a client that is not a browser."""

    def __init__(self, pid, url, token):
        self.pid = pid
        self.url = url
        self.token = token
        self.host = urlsplit(url).netloc
        self.cookie = ""
        self.headers = {}

    def ask(self, address, form=None, body=None, **headers):
        headers = (
            {"cookie": self.cookie}
            | self.headers
            | {k.replace("_", "-"): v for k, v in headers.items()}
        )
        if form is not None:
            body = urlencode(form)
            headers["content-type"] = "application/x-www-form-urlencoded"
        with contextlib.closing(http.client.HTTPConnection(self.host, timeout=60)) as connection:
            connection.request("GET" if body is None else "POST", address, body, headers)
            answer = connection.getresponse()
            answer.data = answer.read()
        answer.text = answer.data.decode(errors="replace")
        return answer

    def enter(self):
        query = urlsplit(self.url).query
        welcome = self.ask(f"/?{query}") if query else self.ask("/token", {"token": self.token})
        self.cookie = welcome.headers["set-cookie"].partition(";")[0]
        self.key = re.search(r'name="key" value="(\w+)"', self.ask("/").text)[1]
        return welcome

    def post(self, address, **form):
        return self.ask(address, {"key": self.key} | form)

    def follow(self, answer):
        """Gets the page that an answer leads to, with the cookie that the answer sets."""
        given = answer.headers.get("set-cookie", "").partition(";")[0]
        return self.ask(answer.headers["location"], cookie=f"{self.cookie}; {given}")

    def click_twice(self, address, **form):
        """Sends a form as a double click does, and gives the answer that the browser takes."""
        with ThreadPoolExecutor(2) as pool:
            clicks = [pool.submit(self.post, address, shown="once", **form) for _ in range(2)]
        first, second = (click.result() for click in clicks)
        assert (first.status, first.data) == (second.status, second.data)
        assert first.headers.get("location") == second.headers.get("location")
        return second


@pytest.fixture
def serve(store, tmp_path):
    @contextlib.contextmanager
    def serving(*flags, env, fork):
        with (tmp_path / "serve.log").open("w+") as log:
            command = ["--json", "serve", "--port", "0", "--author", "owner", *flags]
            streams = {"stdout": subprocess.PIPE, "stderr": log}
            with store.start(
                *command, env=env, setup=WITH_THE_PAGE, fork=fork, **streams
            ) as server:
                try:
                    told = json.loads(server.stdout.readline())
                    yield Site(
                        server.pid, told["url"], told["token"] or env.get("KBFS_SERVE_TOKEN")
                    )
                finally:
                    server.terminate()
            log.seek(0)
            said = log.read()
            assert server.returncode == 0 and "Traceback" not in said, said

    with contextlib.ExitStack() as stack:

        def start(*flags, fork=FORK, **env):
            return stack.enter_context(serving(*flags, env=env, fork=fork))

        yield start


@pytest.fixture
def site(serve, request):
    """A site that has been entered. A test may give `serve`'s options as an indirect parameter."""
    site = serve(**getattr(request, "param", {}))
    site.enter()
    return site


@pytest.fixture
def shown(store, site):
    store.seed({})

    def shown(source, path="d/a.md"):
        store.put(path, source)
        answer = site.ask(f"/b/kb/files/{quote(path)}")
        assert answer.status == 200
        article = re.search("(?s)<article.*?>(.*)</article>", answer.text)
        return article[1] if article else re.search("plain text, because (.*?)\\.<", answer.text)[1]

    return shown


@pytest.fixture(scope="module")
def chromium():
    """It is not kept for longer, as Playwright holds this thread's asyncio loop meanwhile."""
    # The headless shell is the same engine without the browser's own windows, and is far cheaper.
    names = ("chromium-headless-shell", "chromium", "chromium-browser")
    program = next(filter(None, map(shutil.which, names)), None)
    assert program, "the browser tests need Chromium on PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@pytest.fixture
def browser(chromium):
    """A browser with no tab and no cookie."""
    yield chromium
    for context in chromium.contexts:
        context.close()


@pytest.fixture
def scriptless(site, browser):
    """A browser without JavaScript that has followed the link."""
    page = browser.new_context(base_url=f"http://{site.host}", java_script_enabled=False).new_page()
    page.goto(site.url)
    return page


@pytest.fixture
def page(site, browser):
    """A browser that has followed the link. It must meet no other host and no policy violation."""
    page, troubles = browser.new_context(base_url=f"http://{site.host}").new_page(), []
    page.set_default_timeout(30_000)
    page.on("request", lambda r: urlsplit(r.url).netloc == site.host or troubles.append(r.url))
    page.on("console", lambda m: "Security Policy" in m.text and troubles.append(m.text))
    page.on("pageerror", lambda error: troubles.append(error.message))
    page.goto(site.url)
    yield page
    assert troubles == []
