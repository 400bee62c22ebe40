"""Installs three real agents' file tools, and drives them without a model."""

import contextlib
import json
import os
import select
import shutil
import subprocess
import sys
import venv
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

from tools.release import ROOT
from tools.stamps import install_once

_SERVER, _SERVER_VERSION = "@modelcontextprotocol/server-filesystem", "2026.8.31"
_LIBRARIES = ("anthropic==2.25.0", "deepagents==0.7.32")
_FOLDER = ROOT / ".clients"
_PYTHON = _FOLDER / "venv/bin/python"
SERVER = _FOLDER / "node_modules" / _SERVER / "dist/index.js"
_ANSWER_SECONDS = 120


class ToolFailed(Exception):
    """A tool answered with an error, as its model would see it."""


class Client(Protocol):
    """An agent's tools for reading a file, and for replacing a piece of its text."""

    def read(self, file: Path) -> str: ...

    def edit(self, file: Path, old: str, new: str) -> None: ...


def install() -> None:
    """Installs the clients under `.clients/`, unless they are there already."""
    install_once(_FOLDER, f"{sys.version} {_SERVER_VERSION} {_LIBRARIES}", _install)


def _install() -> None:
    if not shutil.which("npm"):
        raise FileNotFoundError("This needs Node and npm; run `tools/setup.sh --bench`.")
    print(f"Installing the clients in {_FOLDER}", file=sys.stderr)
    venv.create(_FOLDER / "venv", symlinks=True, with_pip=True)
    pip = [str(_PYTHON), "-I", "-m", "pip", "install", "--quiet", "--quiet"]
    subprocess.run([*pip, "--disable-pip-version-check", *_LIBRARIES], check=True)
    npm = ["npm", "install", "--prefix", str(_FOLDER), "--ignore-scripts", "--loglevel=error"]
    package = f"{_SERVER}@{_SERVER_VERSION}"
    subprocess.run([*npm, "--no-audit", "--no-fund", package], stdout=sys.stderr, check=True)


@contextlib.contextmanager
def started(folder: Path) -> Iterator[dict[str, Client]]:
    """Gives the clients by name, for files below the folder. None keeps any state about a file, so
    one process serves all the agents."""
    install()
    host = Path(__file__).with_name("client_host.py")
    with (
        contextlib.closing(Process("node", SERVER, folder)) as node,
        contextlib.closing(Process(_PYTHON, "-I", host, "memory")) as memory,
        contextlib.closing(Process(_PYTHON, "-I", host, "deepagents")) as deepagents,
    ):
        yield {
            "MCP": _FileServer(Mcp.greeting(node)),
            "memory": _Hosted(memory),
            "deepagents": _Hosted(deepagents),
        }


class Process:
    """A child that answers each line of JSON with one line."""

    def __init__(self, *command: str | Path, env: Mapping[str, str] | None = None) -> None:
        self._unread = b""
        self._command = " ".join(map(str, command))
        self._child = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env
        )

    def send(self, message: object) -> None:
        assert self._child.stdin
        self._child.stdin.write(json.dumps(message).encode() + b"\n")
        self._child.stdin.flush()

    def ask(self, message: object) -> Any:
        self.send(message)
        while "method" in (answer := json.loads(self._line())):
            pass  # an MCP server may send notifications first
        return answer

    def _line(self) -> bytes:
        """It keeps its own buffer, as `select` would not see what a file object has read ahead."""
        answers = self._child.stdout
        assert answers
        while b"\n" not in self._unread:
            is_ready = select.select([answers], [], [], _ANSWER_SECONDS)[0]
            if not (more := is_ready and os.read(answers.fileno(), 2**16)):
                raise RuntimeError(f"no answer from {self._command}")
            self._unread += more
        line, _, self._unread = self._unread.partition(b"\n")
        return line

    def close(self) -> None:
        self._child.kill()
        self._child.communicate()


class _Hosted:
    """A client that `client_host.py` serves."""

    def __init__(self, process: Process) -> None:
        self._process = process

    def read(self, file: Path) -> str:
        return self._call(file, None)

    def edit(self, file: Path, old: str, new: str) -> None:
        self._call(file, [old, new])

    def _call(self, file: Path, change: list[str] | None) -> str:
        answer = self._process.ask({"file": str(file), "change": change})
        if "error" in answer:
            raise ToolFailed(answer["error"])
        return str(answer["text"])


class Mcp:
    """A client of MCP. `ask` carries a request to the server, and brings its answer back."""

    def __init__(self, ask: Callable[[Any], Any]) -> None:
        self._ask = ask
        self._requests = 0

    @classmethod
    def greeting(cls, process: Process) -> "Mcp":
        """One over stdio, after its handshake."""
        client, about = cls(process.ask), {"name": "kbfs-bench", "version": "1"}
        client.request(
            "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=about
        )
        process.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return client

    def call(self, tool: str, **arguments: object) -> str:
        result = self.request("tools/call", name=tool, arguments=arguments)
        text = "".join(part["text"] for part in result["content"])
        if result.get("isError"):
            raise ToolFailed(text)
        return text

    def request(self, method: str, **params: object) -> Any:
        self._requests += 1
        request = {"jsonrpc": "2.0", "id": self._requests, "method": method, "params": params}
        answer = self._ask(request)
        if "result" not in answer:
            raise RuntimeError(f"the MCP server answered {method} with {answer}")
        return answer["result"]


class _FileServer:
    """The MCP filesystem server."""

    def __init__(self, client: Mcp) -> None:
        self._client = client

    def read(self, file: Path) -> str:
        return self._client.call("read_text_file", path=str(file))

    def edit(self, file: Path, old: str, new: str) -> None:
        self._client.call("edit_file", path=str(file), edits=[{"oldText": old, "newText": new}])
