"""Reads work summaries from PiecesOS, over MCP."""

import json
import logging
from collections.abc import Iterable
from datetime import date
from typing import TYPE_CHECKING, Any

import trio

from kbfs.distill import notes
from kbfs.distill.dates import split_date
from kbfs.distill.notes import WorkSession
from kbfs.model.errors import KbfsError

if TYPE_CHECKING:
    from mcp import Client

_MOST = 100  # for one search, and for one batch
_THRESHOLD = 0.3  # low, as the funnel judges each line anyway
_SECONDS = 60
_TYPES = ("SUMMARY", "DESCRIPTION")  # in this order, and never the personal profile


def read(url: str, queries: Iterable[str], since: date | None = None) -> list[WorkSession]:
    """The summaries that a search for any of the queries finds, oldest first."""
    try:
        import mcp  # noqa: F401
    except ImportError:
        raise KbfsError(
            "Reading PiecesOS needs the MCP SDK; in kbfs's checkout, run `pip install .`."
        ) from None
    logging.getLogger("mcp").addHandler(logging.NullHandler())  # or it prints tracebacks
    try:
        return trio.run(_read, url, list(queries), since)
    except Exception as error:  # the SDK passes on those of several libraries, in groups
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, KbfsError):
            raise cause from None
        raise KbfsError(
            f"PiecesOS did not answer at {url} ({str(cause) or type(cause).__name__}); start it, "
            "or give its address with --pieces-url."
        ) from None


async def _read(url: str, queries: list[str], since: date | None) -> list[WorkSession]:
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    # Private notes must not pass through a proxy that the environment names.
    async with httpx2.AsyncClient(trust_env=False, timeout=_SECONDS) as http:
        transport = streamable_http_client(url, http_client=http, max_sse_event_size=None)
        async with Client(
            transport, mode="legacy", read_timeout_seconds=_SECONDS, validate_tool_results=False
        ) as client:
            try:
                return await _sessions(client, queries, since)
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise KbfsError(
                    f"PiecesOS at {url} answered in a form that kbfs does not know ({error!r}); "
                    "export your summaries as Markdown, and distill those."
                ) from None


async def _sessions(client: "Client", queries: list[str], since: date | None) -> list[WorkSession]:
    # A search gives only its best hundred, which without a period may all be older.
    found, period = [], {"created": {"from": f"{since}T00:00:00Z"}} if since else {}
    for query in queries:
        # The vector search misses recent summaries, and the other those in other words.
        asked = {"query": query, "limit": _MOST, **period}
        by_text = await _call(client, "workstream_summaries_full_text_search", asked)
        found += [each["summary"]["id"] for each in by_text.get("results") or ()]
        by_meaning = await _call(
            client, "workstream_summaries_vector_search", asked | {"threshold": _THRESHOLD}
        )
        found += [each["identifier"] for each in by_meaning.get("results") or ()]
    summaries = await _snapshots(client, "workstream_summaries_batch_snapshot", found)
    wanted = [key for summary in summaries for key in _annotation_ids(summary)]
    annotations = {
        each["id"]: each for each in await _snapshots(client, "annotations_batch_snapshot", wanted)
    }
    sessions = []
    for summary in sorted(summaries, key=lambda each: (_created(each), each["id"])):
        own = [annotations[key] for key in _annotation_ids(summary) if key in annotations]
        by_type = ([a["text"] for a in own if a.get("type") == t and a.get("text")] for t in _TYPES)
        text = "\n\n".join(next(filter(None, by_type), []))
        day, place = split_date(_created(summary))[0], f"pieces:{summary['id']}"
        sessions.append(notes.session_of(str(summary.get("name") or ""), text, day, place))
    return sessions


def _created(summary: dict[str, Any]) -> str:
    return str((summary.get("created") or {}).get("value") or "")


def _annotation_ids(summary: dict[str, Any]) -> list[str]:
    """An index of -1 marks one that was deleted."""
    indices = (summary.get("annotations") or {}).get("indices") or {}
    return [key for key, index in indices.items() if index != -1]


async def _snapshots(client: "Client", tool: str, identifiers: list[str]) -> list[dict[str, Any]]:
    unique, items = list(dict.fromkeys(identifiers)), []
    for start in range(0, len(unique), _MOST):
        batch = await _call(client, tool, {"identifiers": unique[start : start + _MOST]})
        items += batch["items"]
    return items


async def _call(client: "Client", tool: str, arguments: dict[str, Any]) -> Any:
    result = await client.call_tool(tool, arguments)
    text = getattr(result.content[0], "text", "")
    if result.is_error:
        raise KbfsError(
            f"PiecesOS refused {tool} ({text[:200]}); check that it is up to date and that its "
            "long-term memory is on."
        )
    return json.loads(text)
