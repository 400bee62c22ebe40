"""Anthropic's memory tool, kept in a base. It needs the package `anthropic`."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any

from anthropic.lib.tools import ToolError
from anthropic.tools.memory import BetaAbstractMemoryTool, BetaAsyncAbstractMemoryTool
from anthropic.types.beta import BetaCacheControlEphemeralParam

from kbfs.adapters.root import Advice, Root
from kbfs.api.tool_runs import AsyncToolRun, ToolRun, on_loop, on_loop_async
from kbfs.frontends.tools import pages, texts
from kbfs.frontends.tools.calls import Effect
from kbfs.frontends.tools.changing import Documents
from kbfs.frontends.tools.definitions import check_text
from kbfs.frontends.tools.pages import Full, Page
from kbfs.frontends.tools.reading import Found
from kbfs.frontends.tools.tools import Toolset
from kbfs.model.errors import Invalid, KbfsError
from kbfs.model.names import Ref
from kbfs.model.phrases import count, printable

_TOP = "/memories"
_DEPTH = 2
_MOST_LISTED = 500
_FOR_A_HEADING = 60  # bytes, beside the path

_ADVICE: Advice = {
    "use list or glob to see": "view its folder to see",
    r"read on from offset=(\d+)": r"view it on from line \1",
    "use (?:edit|append)": "use str_replace or insert",
    "use read on it": "view it",
    "`old`": "`old_str`",
    ", or set replace_all": "",
    "write all of the document with exact=true": "delete the file and create it anew",
    "; grep and append still work on it": "",
}


class _Memory:
    """The commands, as they run on the store's loop."""

    def __init__(self, folder: str) -> None:
        self._root = Root(folder, _TOP, _ADVICE)

    async def execute(self, toolset: Toolset, command: Any) -> str:
        commands: dict[str, tuple[Effect, Callable[[Documents, Any], Awaitable[str]]]] = {
            "view": (Effect.READS, partial(self._view, room=toolset.max_bytes)),
            "create": (Effect.CHANGES, self._create),
            "str_replace": (Effect.EDITS, self._replace),
            "insert": (Effect.EDITS, self._insert),
            "delete": (Effect.CHANGES, self._delete),
            "rename": (Effect.CHANGES, self._rename),
        }
        effect, work = commands[command.command]
        return await toolset.tell(effect, lambda documents: work(documents, command))

    @contextlib.contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except KbfsError as error:
            raise ToolError(self._root.explain(error)) from error

    def _path(self, command: Any, field: str = "path", *, may_be_top: bool = False) -> str:
        return self._root.inner(_text(command, field), may_be_top=may_be_top)

    async def _view(self, documents: Documents, command: Any, *, room: int) -> str:
        path = self._path(command, may_be_top=True)
        room -= pages.size_of(printable(command.path)) + _FOR_A_HEADING
        found = await self._root.find(documents, path)
        if found is None or found.node.is_folder:
            page = Page(0, _MOST_LISTED, room)
            with contextlib.suppress(Full):
                if found:
                    await self._list(documents, found, _DEPTH, page)
            more = ["[There is more; view one of its folders.]"] * page.has_more
            heading = (
                f"{printable(command.path)} holds, {_DEPTH} levels deep and but for hidden names:"
            )
            return "\n".join([heading, *(page.rows or ["nothing"]), *more])
        text = await documents.text(found)
        lines = pages.lines_of(text.text)
        first, last = _range(command.view_range, len(lines))
        rows, whole = pages.numbered(lines, first, last - first, room)
        if not text.is_extracted:
            await documents.showed(found, whole, len(lines))
        if (end := first + len(rows)) < last:
            rows.append(f"[There is more; go on with view_range [{end + 1}, {last}].]")
        return "\n".join([f"{printable(command.path)} has {count(len(lines), 'line')}:", *rows])

    async def _list(self, documents: Documents, folder: Found, depth: int, page: Page) -> None:
        for name, node in (await documents.children(folder)).items():
            ref = folder.ref.child(name)
            if not name.startswith("."):
                path = printable(self._root.outer(str(ref))) + "/" * node.is_folder
                page.add(f"{'folder' if node.is_folder else count(node.size, 'byte')}\t{path}")
                if node.is_folder and depth > 1:
                    await self._list(documents, Found(folder.workspace, ref, node), depth - 1, page)

    async def _create(self, documents: Documents, command: Any) -> str:
        await documents.write(self._path(command), _text(command, "file_text"))
        return printable(f"Created {command.path}.")

    async def _replace(self, documents: Documents, command: Any) -> str:
        old = _text(command, "old_str")
        new = "" if getattr(command, "new_str", None) is None else _text(command, "new_str")
        await documents.edit(
            self._path(command),
            lambda ref, plain: texts.replaced(ref, plain, old, new, every=False)[0],
        )
        return printable(f"Edited {command.path}.")

    async def _insert(self, documents: Documents, command: Any) -> str:
        after, new = getattr(command, "insert_line", None), _text(command, "insert_text")

        def change(_: Ref, plain: str) -> str:
            lines = pages.lines_of(plain)
            if not isinstance(after, int) or not 0 <= after <= len(lines):
                raise Invalid(f"insert_line must be a number from 0 to {len(lines)}.")
            lines.insert(after, new.rstrip("\n"))
            return "\n".join(lines).removesuffix("\n") + "\n"

        await documents.edit(self._path(command), change)
        return printable(f"Edited {command.path}.")

    async def _delete(self, documents: Documents, command: Any) -> str:
        await documents.delete(self._path(command))
        return printable(f"Deleted {command.path}.")

    async def _rename(self, documents: Documents, command: Any) -> str:
        old, new = self._path(command, "old_path"), self._path(command, "new_path")
        await documents.move(old, new, into=False)
        return printable(f"Renamed {command.old_path} to {command.new_path}.")


def _text(command: Any, field: str) -> str:
    """Returns a command's string field. The SDK hands on what the model sent, unchecked."""
    if not isinstance(value := getattr(command, field, None), str):
        raise Invalid(f"`{field}` is missing, or is not a string.")
    return check_text(field, value)


def _range(asked: object, lines: int) -> tuple[int, int]:
    """The index of the first line to show, and of the one after the last."""
    match asked:
        case None | []:
            return 0, lines
        case [int(first), int(last)]:
            return max(first, 1) - 1, lines if last == -1 else min(last, lines)
    raise Invalid("view_range must be the numbers of a first and a last line, or -1 for the end.")


class MemoryTool(BetaAbstractMemoryTool):
    """The memory tool, with `/memories` at `folder`, which is BASE or BASE/FOLDER."""

    def __init__(
        self,
        run: ToolRun,
        folder: str,
        *,
        cache_control: BetaCacheControlEphemeralParam | None = None,
    ) -> None:
        super().__init__(cache_control=cache_control)
        self._run, self._memory = run, _Memory(folder)

    def view(self, command: Any) -> str:
        with self._memory.errors():
            return on_loop(self._run, lambda toolset: self._memory.execute(toolset, command))

    create = str_replace = insert = delete = rename = view


class AsyncMemoryTool(BetaAsyncAbstractMemoryTool):
    """`MemoryTool` for the async client."""

    def __init__(
        self,
        run: AsyncToolRun,
        folder: str,
        *,
        cache_control: BetaCacheControlEphemeralParam | None = None,
    ) -> None:
        super().__init__(cache_control=cache_control)
        self._run, self._memory = run, _Memory(folder)

    async def view(self, command: Any) -> str:
        with self._memory.errors():
            return await on_loop_async(self._run, lambda t: self._memory.execute(t, command))

    create = str_replace = insert = delete = rename = view
