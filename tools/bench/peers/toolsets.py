"""The tools of kbfs and of each peer behind one interface, started as their own docs say."""

import contextlib
import functools
import json
import socket
import tempfile
import time
from abc import ABC, abstractmethod
from pathlib import Path

import kbfs
from tools.bench import clients
from tools.bench.clients import Mcp, Process, ToolFailed
from tools.bench.peers import environment
from tools.bench.peers.environment import BIN, HOSTS
from tools.bench.rig import Rig

_BASIC_MEMORY = {
    "BASIC_MEMORY_AUTO_UPDATE": "false",
    "BASIC_MEMORY_NO_PROMOS": "1",  # and no telemetry
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "FASTMCP_SHOW_SERVER_BANNER": "false",
    "FASTMCP_LOG_ENABLED": "false",
    "HF_HUB_OFFLINE": "1",
}


class Toolset(ABC):
    """One agent's tools. Agents that are given the same `home` share their documents.

    A tool that answers with an error raises `ToolFailed`.
    """

    @abstractmethod
    def __init__(self, stack: contextlib.ExitStack, rig: Rig, home: Path) -> None: ...

    @abstractmethod
    def create(self, name: str, text: str) -> None: ...

    @abstractmethod
    def read(self, name: str) -> str: ...

    @abstractmethod
    def edit(self, name: str, old: str, new: str) -> None: ...

    def clock(self) -> float:
        """The seconds by which its calls are timed."""
        return time.perf_counter()


@functools.cache
def _base(rig: Rig, home: Path) -> str:
    """The name of the base that stands for a home, and of its agent."""
    base = f"peer-{home.name.encode().hex()}"
    with kbfs.connect(rig.url) as store:
        store.create_base(base)
        store.link(base, base)
    return base


class KbfsMcp(Toolset):
    """`kbfs mcp`."""

    def __init__(self, stack: contextlib.ExitStack, rig: Rig, home: Path) -> None:
        self._base = _base(rig, home)
        process = Process(rig.command, "mcp", self._base, env=rig.environment)
        self._call = Mcp.greeting(stack.enter_context(contextlib.closing(process))).call

    def create(self, name: str, text: str) -> None:
        self._call("write", path=f"{self._base}/{name}.md", content=text)

    def read(self, name: str) -> str:
        return self._call("read", path=f"{self._base}/{name}.md")

    def edit(self, name: str, old: str, new: str) -> None:
        self._call("edit", path=f"{self._base}/{name}.md", old=old, new=new)


class KbfsLibrary(Toolset):
    """The same tools, called in Python. The library reports a refusal by an error of its own."""

    def __init__(self, stack: contextlib.ExitStack, rig: Rig, home: Path) -> None:
        self._base = _base(rig, home)
        store = stack.enter_context(kbfs.connect(rig.url))
        self._run = stack.enter_context(store.tools(self._base))

    def create(self, name: str, text: str) -> None:
        self._run.write(f"{self._base}/{name}.md", text)

    def read(self, name: str) -> str:
        return self._run.read(f"{self._base}/{name}.md")

    def edit(self, name: str, old: str, new: str) -> None:
        try:
            self._run.edit(f"{self._base}/{name}.md", old, new)
        except kbfs.KbfsError as error:
            raise ToolFailed(error) from error


class FileServer(Toolset):
    """The MCP filesystem server, on a folder of the disk."""

    def __init__(self, stack: contextlib.ExitStack, rig: Rig, home: Path) -> None:
        self._home = home
        process = Process(BIN / "node", clients.SERVER, home, env=environment.variables(home))
        self._call = Mcp.greeting(stack.enter_context(contextlib.closing(process))).call

    def create(self, name: str, text: str) -> None:
        self._call("write_file", path=f"{self._home}/{name}.md", content=text)

    def read(self, name: str) -> str:
        return self._call("read_text_file", path=f"{self._home}/{name}.md")

    def edit(self, name: str, old: str, new: str) -> None:
        edits = [{"oldText": old, "newText": new}]
        self._call("edit_file", path=f"{self._home}/{name}.md", edits=edits)


class BasicMemory(Toolset):
    """`basic-memory mcp`, on its default project."""

    def __init__(self, stack: contextlib.ExitStack, rig: Rig, home: Path) -> None:
        variables = environment.variables(home) | _BASIC_MEMORY
        process = Process(BIN / "basic-memory", "mcp", env=variables)
        self._call = Mcp.greeting(stack.enter_context(contextlib.closing(process))).call

    def create(self, name: str, text: str) -> None:
        """The note opts out of embeddings, which need a model and would only slow its edits."""
        self._call(
            "write_note", title=name, directory="notes", content=text, metadata={"embed": False}
        )

    def read(self, name: str) -> str:
        return self._call("read_note", identifier=f"notes/{name}")

    def edit(self, name: str, old: str, new: str) -> None:
        change = {"operation": "find_replace", "find_text": old, "content": new}
        self._call("edit_note", identifier=f"notes/{name}", **change)


class AgentFs(Toolset):
    """AgentFS's SDK. All the agents are tasks of one process, which keeps the database open."""

    _REOPENS = False

    def __init__(self, stack: contextlib.ExitStack, rig: Rig, home: Path) -> None:
        self._seconds = 0.0
        address = home / "socket"
        if self._REOPENS or not address.exists():
            # The path of a socket must be short.
            served = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "socket"
            command = BIN / "python", "-I", HOSTS / "agentfs_host.py"
            process = Process(*command, env=environment.variables(home))
            stack.callback(process.close)
            database = str(home / "agent.db")
            process.ask({"database": database, "socket": str(served), "reopens": self._REOPENS})
            if self._REOPENS:
                address = served
            else:
                address.symlink_to(served)
        connection = stack.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(60)
        connection.connect(str(address.resolve()))
        self._lines = stack.enter_context(connection.makefile("rw"))

    def create(self, name: str, text: str) -> None:
        self._call(name, text=text)

    def read(self, name: str) -> str:
        return self._call(name)

    def edit(self, name: str, old: str, new: str) -> None:
        self._call(name, old=old, text=new)

    def clock(self) -> float:
        """It leaves out the way to the SDK's process and back."""
        return self._seconds

    def _call(self, name: str, **arguments: str) -> str:
        print(json.dumps({"path": f"/{name}.md", **arguments}), file=self._lines, flush=True)
        answer = json.loads(self._lines.readline())
        self._seconds += answer["seconds"]
        if "error" in answer:
            raise ToolFailed(answer["error"])
        return str(answer["text"])


class AgentFsApart(AgentFs):
    """Each agent is a process, which opens the database for each call."""

    _REOPENS = True
