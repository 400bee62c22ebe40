"""The TypeScript SDK's MCP client, as `client.js` runs it."""

import contextlib
import json
import re
import subprocess

from tests.node import programs

# The protocol that each release of the SDK must agree on with kbfs.
PROTOCOLS = {"current": "2026-07-28", "1.x": "2025-11-25"}


@contextlib.contextmanager
def connected(sdk, url, token=None, browser=None):
    """With no token, `browser` takes the address of a sign-in, and gives the one it ends at."""
    setup = json.dumps({"sdk": sdk, "url": url, "token": token})
    command = programs.command("node", programs.HERE / "client.js", setup)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Client(process, browser)
        finally:
            process.kill()


class Failed(Exception):
    """The SDK has thrown this."""


class Client:
    def __init__(self, process, browser):
        self._process = process
        told = self._hear()
        if "visit" in told:
            told = self._ask(browser(told["visit"]))
        self.protocol, self.tools = told["protocol"], told["tools"]

    def result(self, name, **arguments):
        return self._ask({"name": name, "arguments": arguments})

    def call(self, name, *, fails=False, **arguments):
        """The text of a tool's result, which must be an error if it `fails`, and else not."""
        result = self.result(name, **arguments)
        assert result.get("isError", False) == fails, result
        return result["content"][0]["text"]

    def start(self):
        """The id of a new conversation."""
        return re.search('conversation="(.*?)"', self.call("start"))[1]

    def _ask(self, message):
        self._process.stdin.write(json.dumps(message).encode() + b"\n")
        self._process.stdin.flush()
        return self._hear()

    def _hear(self):
        told = json.loads(self._process.stdout.readline())
        if "failed" in told:
            raise Failed(told["failed"])
        return told
