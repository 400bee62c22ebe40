"""A backend for deepagents, kept in a base. It needs the package `deepagents`."""

import base64
import contextlib
import errno
import mimetypes
import re
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import TypeVar

from deepagents.backends import StoreBackend, protocol, utils
from langgraph.store.memory import InMemoryStore

from kbfs.adapters.root import Advice, Root
from kbfs.api.tool_runs import AsyncToolRun, ToolRun, on_loop
from kbfs.frontends.tools import pages, texts
from kbfs.frontends.tools.calls import Effect
from kbfs.frontends.tools.changing import Documents
from kbfs.frontends.tools.definitions import check_text
from kbfs.frontends.tools.pages import Full
from kbfs.frontends.tools.reading import Found
from kbfs.model.errors import Denied, Invalid, KbfsError, Unknown
from kbfs.model.names import Ref
from kbfs.model.nodes import Node
from kbfs.model.texts import placed
from kbfs.run import Wanted
from kbfs.search.matching import Grepped
from kbfs.store.source import read_all
from kbfs.text import encoding, sniffing

T = TypeVar("T")

_MOST_MATCHES = 10_000
# Where deepagents puts old messages, long tool results and media, through the agent's backend.
_SCRATCH = re.compile(
    r"(?:\.?/)*((conversation_history|large_tool_results)(/|$)|blobs/[0-9a-f]{64}$)"
)

_ADVICE: Advice = {
    "use list or glob": "use ls or glob",
    r"read on from offset=(\d+)": lambda found: f"read on from offset={int(found[1]) - 1}",
    "use (?:edit|append)": "use edit_file",
    "use read on": "use read_file on",
    "`old`": "`old_string`",
    "write all of the document with exact=true": "delete the file and write it anew",
    "grep and append still work": "grep still works",
}


class Backend(protocol.BackendProtocol):
    """deepagents' files, with `/` at `folder`, which is BASE or BASE/FOLDER. The protocol's own
    async methods call these in a thread, so either kind of run will do."""

    def __init__(
        self,
        run: ToolRun | AsyncToolRun,
        folder: str,
        *,
        scratch: protocol.BackendProtocol | None = None,
    ) -> None:
        """`scratch` keeps the framework's own files, by default in this object's memory."""
        self._run, self._root = run, Root(folder, "/", _ADVICE)
        self._own = scratch or StoreBackend(namespace=lambda _: ("own",), store=InMemoryStore())

    def _scratch(self, path: str | None) -> protocol.BackendProtocol | None:
        """The backend for a path that must stay out of the base."""
        return self._own if _SCRATCH.match(path or "") else None

    def _do(
        self, effect: Effect, work: Callable[[Documents], Awaitable[T]], failed: Callable[..., T]
    ) -> T:
        try:
            return on_loop(self._run, lambda toolset: toolset.perform(effect, work))
        except KbfsError as error:
            return failed(error=self._root.explain(error))

    def ls(self, path: str) -> protocol.LsResult:
        if scratch := self._scratch(path):
            return scratch.ls(path)

        async def work(documents: Documents) -> protocol.LsResult:
            folder = await self._root.find(documents, inner := self._root.inner(path))
            nodes = await documents.children(folder) if folder else {}
            entries = [self._info(f"{inner}/{name}", node) for name, node in nodes.items()]
            return protocol.LsResult(entries=sorted(entries, key=lambda entry: entry["path"]))

        return self._do(Effect.READS, work, protocol.LsResult)

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> protocol.ReadResult:
        if scratch := self._scratch(file_path):
            return scratch.read(file_path, offset, limit)

        async def work(documents: Documents) -> protocol.ReadResult:
            found = await documents.find(self._root.inner(file_path))
            data = await documents.data(found)
            if _is_media(file_path, data) and not await _has_text(documents, found):
                await documents.showed(found, range(1), 1)
                encoded = base64.b64encode(data).decode()
                return protocol.ReadResult(file_data={"content": encoded, "encoding": "base64"})
            plain, _, is_extracted = await documents.text(found)
            if said := utils.check_empty_content(plain):
                if not is_extracted:
                    await documents.showed(found, range(0), 0)
                return protocol.ReadResult(file_data={"content": said, "encoding": "utf-8"})
            result, whole = _page(plain, offset, limit, self._run.max_bytes)
            if not is_extracted:
                await documents.showed(found, whole, result.total_lines or 1)
            return result

        return self._do(Effect.READS, work, protocol.ReadResult)

    def write(self, file_path: str, content: str) -> protocol.WriteResult:
        if scratch := self._scratch(file_path):
            return scratch.write(file_path, content)

        async def work(documents: Documents) -> protocol.WriteResult:
            path = self._root.inner(file_path, may_be_top=False)
            await documents.write(path, check_text("content", content))
            return protocol.WriteResult(path=file_path)

        return self._do(Effect.CHANGES, work, protocol.WriteResult)

    def edit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> protocol.EditResult:
        if scratch := self._scratch(file_path):
            return scratch.edit(file_path, old_string, new_string, replace_all)
        result = protocol.EditResult(path=file_path)

        def change(ref: Ref, plain: str) -> str:
            old, new = check_text("old_string", old_string), check_text("new_string", new_string)
            changed, result.occurrences, _ = texts.replaced(ref, plain, old, new, every=replace_all)
            return changed

        async def work(documents: Documents) -> protocol.EditResult:
            await documents.edit(self._root.inner(file_path), change)
            return result

        return self._do(Effect.EDITS, work, protocol.EditResult)

    def delete(self, file_path: str) -> protocol.DeleteResult:
        if scratch := self._scratch(file_path):
            return scratch.delete(file_path)

        async def work(documents: Documents) -> protocol.DeleteResult:
            await documents.delete(self._root.inner(file_path, may_be_top=False))
            return protocol.DeleteResult(path=file_path)

        return self._do(Effect.CHANGES, work, protocol.DeleteResult)

    def grep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
    ) -> protocol.GrepResult:
        if scratch := self._scratch(path):
            return scratch.grep(pattern, path, glob, max_count=max_count)
        matches: list[protocol.GrepMatch] = []

        async def work(documents: Documents) -> protocol.GrepResult:
            top = self._root.inner(path or "/")
            is_wanted = _matcher(glob, top)

            def found(each: Grepped) -> None:
                for number, line in (
                    each.lines if is_wanted(each.path) and not each.is_binary else ()
                ):
                    if len(matches) == (_MOST_MATCHES if max_count is None else max_count):
                        raise Full
                    said = placed(each.place(number), line.decode(errors=encoding.WESTERN))
                    matches.append(
                        {"path": self._root.outer(each.path), "line": number, "text": said}
                    )

            try:
                with contextlib.suppress(Unknown):
                    if "\n" not in check_text("pattern", pattern):  # no line has that
                        at = await documents.find(top)
                        await documents.grep(at, pattern, found, fixed=True, ignore_case=False)
            except Full:
                return protocol.GrepResult(matches=matches, truncated=True)
            return protocol.GrepResult(matches=matches)

        return self._do(Effect.READS, work, protocol.GrepResult)

    def glob(self, pattern: str, path: str | None = None) -> protocol.GlobResult:
        if scratch := self._scratch(path):
            return scratch.glob(pattern, path)
        matches: list[protocol.FileInfo] = []

        async def work(documents: Documents) -> protocol.GlobResult:
            top = self._root.inner(path or "/")
            is_wanted = _matcher(pattern, top)

            def found(path: str, node: Node) -> None:
                if is_wanted(path):
                    if len(matches) == _MOST_MATCHES:
                        raise Full
                    matches.append(self._info(path, node))

            try:
                with contextlib.suppress(Unknown):
                    await documents.named(await documents.find(top), Wanted(), found)
            except Full:
                return protocol.GlobResult(
                    matches=matches, truncated=True, truncation_reason="budget"
                )
            return protocol.GlobResult(matches=sorted(matches, key=lambda each: each["path"]))

        return self._do(Effect.READS, work, protocol.GlobResult)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[protocol.FileUploadResponse]:
        def upload(path: str, data: bytes) -> protocol.FileUploadResponse:
            if scratch := self._scratch(path):
                return scratch.upload_files([(path, data)])[0]

            async def work(documents: Documents) -> None:
                await documents.write(
                    self._root.inner(path, may_be_top=False), data, is_upload=True
                )

            return protocol.FileUploadResponse(path, self._transfer(Effect.CHANGES, work))

        return [upload(*each) for each in files]

    def download_files(self, paths: list[str]) -> list[protocol.FileDownloadResponse]:
        """A download is no read: of a skill, the model gets only the description, and of a memory
        file, no comments. It does allow an upload in that version's place."""

        def download(path: str) -> protocol.FileDownloadResponse:
            if scratch := self._scratch(path):
                return scratch.download_files([path])[0]
            response = protocol.FileDownloadResponse(path)

            async def work(documents: Documents) -> None:
                found = await documents.find(self._root.inner(path))
                await documents.check_document(found)
                response.content = await read_all(
                    found.workspace.contents.source(found.node.content)
                )
                documents.shown.downloaded[found.node.id] = found.node

            response.error = self._transfer(Effect.READS, work)
            return response

        return [download(path) for path in paths]

    def _transfer(self, effect: Effect, work: Callable[[Documents], Awaitable[None]]) -> str | None:
        """Gives the error, as one of the protocol's codes where one fits."""
        try:
            return on_loop(self._run, lambda toolset: toolset.perform(effect, work))
        except KbfsError as error:
            codes = {
                Unknown: "file_not_found",
                Denied: "permission_denied",
                Invalid: "invalid_path",
            }
            code = "is_directory" if error.errno == errno.EISDIR else codes.get(type(error))
            return code or self._root.explain(error)

    def _info(self, path: str, node: Node) -> protocol.FileInfo:
        return {
            "path": self._root.outer(path) + "/" * node.is_folder,
            "is_dir": node.is_folder,
            "size": node.size,
            "modified_at": datetime.fromtimestamp(node.mtime / 1e9, UTC).isoformat(),
        }


def _page(plain: str, offset: int, limit: int, room: int) -> tuple[protocol.ReadResult, range]:
    """The lines that were asked for, as far as they fit, and the indexes of the whole ones."""
    start, limit = utils.normalize_read_bounds(offset, limit)
    rows, whole = pages.fitting(plain.splitlines(keepends=True)[start : start + limit], room)
    result = utils.slice_read_response(
        {"content": plain, "encoding": "utf-8"}, start, len(rows) or limit
    )
    if result.file_data and rows and not whole:
        result.file_data["content"] = rows[0]
    return result, range(start, start + whole)


async def _has_text(documents: Documents, found: Found) -> bool:
    """Whether a binary document is better shown as its text. A model reads a PDF by itself."""
    with contextlib.suppress(Invalid):
        is_pdf = mimetypes.guess_type(found.ref.path)[0] == "application/pdf"
        return not is_pdf and (await documents.text(found)).is_extracted
    return False


def _is_media(path: str, data: bytes) -> bool:
    """Whether deepagents can show the document to a model only as bytes."""
    return sniffing.is_binary(data) or mimetypes.guess_type(path)[0] == "application/pdf"


def _matcher(pattern: str | None, top: str) -> Callable[[str], bool]:
    """Matches a BASE/PATH by its part below `top`."""
    if pattern is None:
        return lambda path: True
    if pattern.startswith("!"):
        raise Invalid("A glob cannot leave files out with !; name the files that you want.")
    try:
        matches = utils.compile_grep_include_glob(pattern)
    except utils.InvalidGlobPatternError as error:
        raise Invalid(str(error)) from None
    return lambda path: matches(path.removeprefix(f"{top}/"))
