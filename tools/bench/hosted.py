"""The tools over /mcp, beside the same over stdio and a bare request to the same server.

One thin client speaks both transports, so that no SDK's own time is counted. The server is reached
on loopback, with no proxy, over a connection that stays open.
"""

import contextlib
import http.client
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import Any

from tools.bench import corpus, served
from tools.bench.clients import Mcp, Process
from tools.bench.rig import Rig, timed
from tools.bench.table import Row, agree, compare, duration

_CURRENT, _OLDER = "2026-07-28", "2025-06-18"
_DOCUMENTS = 100


class _Http:
    """Carries MCP's messages to /mcp, in one protocol."""

    def __init__(self, connection: http.client.HTTPConnection, token: str, protocol: str) -> None:
        self._connection = connection
        self._protocol = protocol
        self._headers = {
            "authorization": f"Bearer {token}",
            "content-type": "application/json",
            "accept": "application/json, text/event-stream",
            "mcp-protocol-version": protocol,
        }

    def ask(self, message: Any) -> Any:
        headers, params = self._headers, message["params"]
        if self._protocol == _CURRENT:
            headers = headers | {"mcp-method": message["method"], "mcp-name": params["name"]}
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": _CURRENT,
                "io.modelcontextprotocol/clientCapabilities": {},
            }
        self._connection.request("POST", "/mcp", json.dumps(message).encode(), headers)
        return json.load(self._connection.getresponse())


class _Agent:
    """Reads and edits the documents of a base of its own."""

    def __init__(self, client: Mcp, base: str, **always: str) -> None:
        self._client, self._base, self._always = client, base, always

    def call(self, tool: str, number: int, **arguments: str) -> str:
        path = f"{self._base}/{corpus.path(number)}"
        return self._client.call(tool, path=path, **arguments, **self._always)


def mcp(rig: Rig) -> Iterator[Row]:
    names = {"stdio": "piped", _CURRENT: "hosted", _OLDER: "hosted-older"}
    bases = {way: rig.base(rig.tree(_DOCUMENTS), name) for way, name in names.items()}
    with contextlib.ExitStack() as stack:
        _, port = stack.enter_context(served.alone(rig, "--rate=1000000"))
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        stack.callback(connection.close)
        process = Process(rig.command, "mcp", bases["stdio"], env=rig.environment)
        stack.callback(process.close)
        agents = {"stdio": _Agent(Mcp.greeting(process), bases["stdio"])}
        for protocol in (_CURRENT, _OLDER):
            base = bases[protocol]
            token = json.loads(rig.kbfs("token", "create", "--agent", base, "--json"))["token"]
            client = Mcp(_Http(connection, token, protocol).ask)
            (id,) = re.findall('conversation="(.*?)"', client.call("start"))
            agents[protocol] = _Agent(client, base, conversation=id)
        times, bare = _take_turns(agents, connection, 4 * rig.repeats)
    stored = (rig.kbfs("cat", f"{base}/{corpus.path(0)}") for base in bases.values())
    agree("the edits", *(text.rpartition("<")[2].strip() for text in stored), f"{4 * rig.repeats}>")
    for tool in ("read", "edit"):
        for protocol in (_CURRENT, _OLDER):
            ours, piped = times[tool, protocol], times[tool, "stdio"]
            both = f"stdio and a bare request ({duration(median(bare))})"
            work = f"`{tool}` of 4 KB over /mcp, protocol {protocol}"
            beside = {both: [median(piped) + median(bare)], "stdio alone": piped}
            yield compare(work, ours, beside, 1.5)


def _take_turns(
    agents: dict[str, _Agent], connection: http.client.HTTPConnection, turns: int
) -> tuple[dict[tuple[str, str], list[float]], list[float]]:
    """The seconds of each call by its tool and way, and those of the bare requests."""

    def ask_for_nothing() -> None:
        """The server answers this with no token, no SDK and no Postgres."""
        connection.request("GET", "/.well-known/nothing")
        response = connection.getresponse()
        response.read()
        agree("a bare request", response.status, 404)

    def edit(agent: _Agent, number: int, turn: int) -> None:
        agent.call("edit", number, old=f"<{turn}>", new=f"<{turn + 1}>")

    times, bare, numbers = defaultdict[tuple[str, str], list[float]](list), [], range(_DOCUMENTS)
    for number in numbers:
        for agent in agents.values():
            agent.call("append", number, content="<0>")
    for turn in range(turns):
        bare += [timed(ask_for_nothing) for _ in numbers]
        for way, agent in agents.items():
            times["read", way] += [timed(agent.call, "read", number) for number in numbers]
            times["edit", way] += [timed(edit, agent, number, turn) for number in numbers]
    return times, bare
