"""Serves AgentFS's Python SDK on a Unix socket, in the peers' environment.

Each connection is one agent, and each call a line of JSON. Only one process can have the database
open. So either all agents share this process, or it is told to open the file for each call.
"""

import asyncio
import contextlib
import gc
import importlib
import json
import sys
import time
from typing import Any

sdk = importlib.import_module("agentfs_sdk")


async def call(fs: Any, path: str, text: str | None = None, old: str | None = None) -> str:
    """Reads, writes or edits. The SDK has no edit, so that is a read and a write."""
    if text is None:
        return str(await fs.read_file(path))
    if old is not None:
        stored = await fs.read_file(path)
        if old not in stored:
            raise LookupError(f"{path} lacks {old!r}")
        text = stored.replace(old, text)
    await fs.write_file(path, text)
    return ""


async def main(database: str, socket: str, reopens: bool) -> None:
    options = sdk.AgentFSOptions(path=database)
    shared = None if reopens else contextlib.nullcontext(await sdk.AgentFS.open(options))

    async def answer_to(request: dict[str, str]) -> dict[str, object]:
        try:
            async with shared or await sdk.AgentFS.open(options) as agent:
                return {"text": await call(agent.fs, **request)}
        except Exception as error:  # an agent's loop shows the model whatever its tool raises
            return {"error": f"{type(error).__name__}: {error}"}

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async for line in reader:
            request, start = json.loads(line), time.perf_counter()
            answer = await answer_to(request) | {"seconds": time.perf_counter() - start}
            if reopens:
                gc.collect()  # a closed database keeps its lock until it is collected
            writer.write(json.dumps(answer).encode() + b"\n")

    server = await asyncio.start_unix_server(serve, socket)
    print(json.dumps({}), flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(**json.loads(sys.stdin.readline())))
