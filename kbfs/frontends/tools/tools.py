"""The tools. Each method's docstring and annotations are what the model reads about it."""

import contextlib
import functools
import typing
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Annotated, Any, Concatenate, ParamSpec

from kbfs.frontends.tools import pages, texts
from kbfs.frontends.tools.blaming import blamed
from kbfs.frontends.tools.calls import Calls, Effect
from kbfs.frontends.tools.definitions import ToolDefinition, ToolResult, checked, define
from kbfs.frontends.tools.pages import Full, Page
from kbfs.frontends.tools.reading import Found
from kbfs.model import wording
from kbfs.model.errors import Invalid, KbfsError, Unknown
from kbfs.model.names import Ref, names_in
from kbfs.model.nodes import Content, Node
from kbfs.model.phrases import count, printable, shortened
from kbfs.model.texts import placed, unread_notice
from kbfs.run import Wanted, paths
from kbfs.search.filters import EVERY_DOCUMENT, Filter
from kbfs.search.matching import Grepped
from kbfs.search.passages import MOST_HITS
from kbfs.search.path_globs import Glob
from kbfs.search.queries import exact_parts
from kbfs.text import diffs, merge

P = ParamSpec("P")

Path = Annotated[str, "BASE/PATH, such as handbook/guides/setup.md"]
Skip = Annotated[int, "How many results to skip, to get the next page"]
Include = Annotated[Sequence[str], "Only documents that match a glob, such as *.md or guides/**"]
Exclude = Annotated[Sequence[str], "Globs for documents and folders to leave out"]
Where = Annotated[
    Sequence[str], "Conditions on front matter, such as tags=ops, status!=draft or date>=2026-03"
]

DEFINITIONS: dict[str, ToolDefinition] = {}

_NAMES_A_PAGE = 200
_MATCHES_A_PAGE = 100
HITS_A_PAGE = 10
_VERSIONS_A_PAGE = 50
_LONGEST_MATCH = 400  # bytes


_Method = Callable[Concatenate["Toolset", P], Coroutine[Any, Any, str]]


def _tool(effect: Effect, *, destructive: bool = False) -> Callable[[_Method[P]], _Method[P]]:
    """Registers a method as a tool. Each call then has its arguments checked, and gets notices."""

    def decorate(method: _Method[P]) -> _Method[P]:
        tool = define(method, read_only=effect is Effect.READS, destructive=destructive)
        DEFINITIONS[tool.name] = tool
        names, plain = [*tool.input_schema["properties"]], typing.cast(Any, method)

        @functools.wraps(method)
        async def called(self: "Toolset", /, *args: P.args, **options: P.kwargs) -> str:
            if len(args) > len(names):
                raise TypeError(f"{tool.name}() takes only {', '.join(names)}.")
            given = checked(tool, dict(zip(names, args, strict=False)) | options)
            return await self.tell(effect, lambda _: plain(self, **given))

        return called

    return decorate


class Toolset(Calls):
    """A run as tools. Each gives text for the model, or raises an error that has such a text."""

    async def call(self, name: str, arguments: Mapping[str, object]) -> ToolResult:
        """Makes a call as a model asks for it. Whatever the model got wrong is in the result."""
        try:
            if name not in DEFINITIONS:
                raise Unknown(f"There is no such tool; use one of {', '.join(DEFINITIONS)}.")
            if not isinstance(arguments, Mapping):
                raise Invalid("The arguments must be an object, with a field for each.")
            return ToolResult(await getattr(self, name)(**checked(DEFINITIONS[name], arguments)))
        except KbfsError as error:
            return ToolResult(str(error), is_error=True)

    @_tool(Effect.READS)
    async def list(
        self,
        path: Annotated[str, "BASE or BASE/FOLDER; empty for the bases"] = "",
        offset: Skip = 0,
    ) -> str:
        """Lists what is directly in a folder, or with no path, the knowledge bases."""
        page = Page(offset, _NAMES_A_PAGE, self.max_bytes)
        with contextlib.suppress(Full):
            if not names_in(path):
                for base in self.run.bases.values():
                    if base.linked:
                        page.add(f"{base.name}/{wording.terms(base.access)}")
            else:
                folder = await self.documents.find(path)
                for name, node in (await self.documents.children(folder)).items():
                    page.add(_entry(f"{folder.ref}/{name}", node))
        return page.text("It is empty.")

    @_tool(Effect.READS)
    async def glob(
        self,
        pattern: Annotated[str, "Such as handbook/guides/*.md, handbook/**/plan*, or *.{md,txt}"],
        offset: Skip = 0,
    ) -> str:
        """Finds documents by their BASE/PATH. ** stands for any number of folders. A pattern with
        no slash finds that name in every folder of every base."""
        glob, page = Glob(pattern), Page(offset, _NAMES_A_PAGE, self.max_bytes)

        def found(path: str, node: Node) -> None:
            if glob.matches(path):
                page.add(_entry(path, node))

        with contextlib.suppress(Full):
            for top in await self.documents.tops("/".join(glob.start)):
                await self.documents.named(top, Wanted(glob.may_match_in, glob.needle), found)
        return page.text("No document matches.")

    @_tool(Effect.READS)
    async def grep(
        self,
        pattern: Annotated[str, "A regular expression for one line, as ripgrep takes it"],
        path: Annotated[str, "A base, a folder or a document; empty for all bases"] = "",
        ignore_case: Annotated[bool, "Upper and lower case are alike"] = False,
        fixed: Annotated[bool, "The pattern is plain text"] = False,
        offset: Skip = 0,
    ) -> str:
        """Searches the text of documents, and gives each line that matches as PATH:LINE:TEXT."""
        tops = await self.documents.tops(path)
        notice = await self._unread(tops)
        page = Page(offset, _MATCHES_A_PAGE, self.max_bytes - len(notice.encode()))

        def found(each: Grepped) -> None:
            if each.is_binary:
                page.add(f"{printable(each.path)}: a binary document matches")
            for number, line in () if each.is_binary else each.lines:
                shown = placed(each.place(number), shortened(line.decode(), _LONGEST_MATCH))
                page.add(f"{printable(each.path)}:{number}:{shown}")

        with contextlib.suppress(Full):
            for top in tops:
                await self.documents.grep(top, pattern, found, fixed=fixed, ignore_case=ignore_case)
        return page.text("No line matches.") + notice

    @_tool(Effect.READS)
    async def search(
        self,
        query: Annotated[
            str, "A question or a few words. A phrase in double quotes must be there."
        ],
        path: Annotated[str, "A base or a folder; empty for all bases"] = "",
        offset: Skip = 0,
        include: Include = (),
        exclude: Exclude = (),
        where: Where = (),
    ) -> str:
        """Finds the documents that best match some words, the best first, and gives the best
        passage of each as PATH:LINE:TEXT. Case, accents and endings do not matter. Use it first
        when you do not know the exact wording; use grep when you do."""
        tops = await self.documents.tops(path)
        wanted = min(offset + HITS_A_PAGE + 1, MOST_HITS)
        only = Filter(include, exclude, where)
        ranked = await self.documents.rank(tops, query, wanted, only)
        notice = await self._unread(tops, only)
        page = Page(offset, HITS_A_PAGE, self.max_bytes - len(notice.encode()))
        with contextlib.suppress(Full):
            for hit in ranked:
                where, text = printable(hit.path), placed(hit.place, hit.text)
                page.add(f"{where}:{hit.line}:{text}" if hit.line else f"{where} (binary)")
        is_quoted = any(each.is_required for each in exact_parts(query))
        which = " that passes the filters" * any(only)
        sought = "what is quoted" if is_quoted else "any of these words"
        return page.text(f"No document{which} has {sought}.") + notice

    @_tool(Effect.READS)
    async def read(
        self,
        path: Path,
        offset: Annotated[int, "The number of the first line to show"] = 1,
        limit: Annotated[int, "The most lines to show"] = 2000,
        as_text: Annotated[
            bool, "Show HTML's text, in place of the source that edit needs"
        ] = False,
    ) -> str:
        """Shows a document's newest text, each line after its number and a tab. It also reads PDF,
        Word, Excel and PowerPoint files, which cannot be edited."""
        found = await self.documents.find(path)
        text = await self.documents.text(found, of_html=as_text)
        lines, start = pages.lines_of(text.text), max(offset, 1) - 1
        if not limit:
            raise Invalid("limit is 0, which shows nothing; raise it.")
        if start >= max(len(lines), 1):
            raise Invalid(f"{found.ref} has only {count(len(lines), 'line')}; lower offset.")
        head = [pages.extracted(text, start)] if text.is_extracted else []
        room = self.max_bytes - sum(map(pages.size_of, head))
        rows, whole = pages.numbered(lines, start, limit, room)
        if not text.is_extracted:
            await self.documents.showed(found, whole, len(lines))
        if (end := start + len(rows)) < len(lines):
            rows.append(
                f"[Lines {start + 1} to {end} of {len(lines)}; go on with offset={end + 1}.]"
            )
        return "\n".join(head + rows) or f"[{printable(str(found.ref))} is empty.]"

    @_tool(Effect.READS)
    async def history(
        self,
        path: Path,
        version: Annotated[int, "Show what this version changed, in place of the list"] = 0,
        offset: Skip = 0,
        blame: Annotated[bool, "Show who wrote each line, in place of the list"] = False,
        line: Annotated[int, "With blame, the number of the first line to show"] = 1,
        limit: Annotated[int, "With blame, the most lines to show"] = 200,
    ) -> str:
        """Lists a document's versions, the newest first, with who wrote each and when. With blame,
        it tells who wrote and who approved each line, of the newest version or of `version`."""
        workspace, ref, node = found = await self.documents.find(path)
        await self.documents.check_document(found)
        if blame:
            return await blamed(found, version, max(line, 1) + offset, limit, self.max_bytes)
        page = Page(offset, _NAMES_A_PAGE if version else _VERSIONS_A_PAGE, self.max_bytes)
        with contextlib.suppress(Full):
            if version:
                for row in await _change(found, version):
                    page.add(shortened(row, 4 * _LONGEST_MATCH))
            for each in [] if version else reversed(await workspace.reader.versions(node.id)):
                who, when = printable(each.author), f"{each.at:%Y-%m-%d %H:%M:%S} UTC"
                size = count(each.content.size, "byte")
                page.add(f"Version {each.version} by {who}, {when}, {size}")
        return page.text(f"{printable(str(ref))} has no stored change to show.")

    @_tool(Effect.EDITS, destructive=True)
    async def edit(
        self,
        path: Path,
        old: Annotated[str, "The exact text to replace, without line numbers"],
        new: Annotated[str, "The text to put in its place"],
        replace_all: Annotated[
            bool, "Replace every occurrence; otherwise there must be one"
        ] = False,
    ) -> str:
        """Replaces a piece of text in a document's newest version. The rest stays as it is, with
        whatever others have written. Prefer this to write."""
        places = line = 0

        def change(ref: Ref, plain: str) -> str:
            nonlocal places, line
            result, places, line = texts.replaced(ref, plain, old, new, every=replace_all)
            return result

        ref = await self.documents.edit(path, change)
        where = f"in {places:,} places, from line {line}" if places > 1 else f"at line {line}"
        return printable(f"Edited {ref} {where}.")

    @_tool(Effect.EDITS)
    async def append(self, path: Path, content: Annotated[str, "The text to add"]) -> str:
        """Adds text at the end of a document's newest version, starting on a new line. It creates
        the document if there is none."""
        return printable(f"Appended to {await self.documents.append(path, content)}.")

    @_tool(Effect.CHANGES, destructive=True)
    async def write(
        self,
        path: Path,
        content: Annotated[str, "The whole text"],
        exact: Annotated[
            bool, "Store it as UTF-8 with its own line endings, not in the document's"
        ] = False,
    ) -> str:
        """Creates a document, with its folders, or replaces one that you have read in full. It is
        refused if someone else has changed the document since you read it."""
        ref = await self.documents.write(path, content.encode() if exact else content)
        return printable(f"Wrote {ref}.")

    @_tool(Effect.CHANGES, destructive=True)
    async def move(
        self,
        source: Annotated[str, "BASE/PATH of a document or a folder"],
        destination: Annotated[str, "Its new BASE/PATH in the same base, or a folder to go into"],
    ) -> str:
        """Moves or renames a document or a folder, with its history. It never replaces anything."""
        old, new = await self.documents.move(source, destination)
        return printable(f"Moved {old} to {new}. {self._later(new)}")

    @_tool(Effect.CHANGES, destructive=True)
    async def delete(self, path: Annotated[str, "BASE/PATH of a document or a folder"]) -> str:
        """Deletes a document, or a folder with all that is in it. The owner can restore them."""
        ref, deleted = await self.documents.delete(path)
        many = f", with {count(deleted, 'document')}" * (deleted > 1)
        return printable(f"Deleted {ref}{many}. {self._later(ref)}")

    async def _unread(self, tops: Sequence[Found], only: Filter = EVERY_DOCUMENT) -> str:
        """The line that ends a search's answer if it has not seen the text of some documents."""
        notice = unread_notice(await self.documents.unread(tops, only))
        return notice and f"\n[{pages.cut(notice, self.max_bytes // 4)}]"

    def _later(self, ref: Ref) -> str:
        if self.run.bases[ref.base].base.review:
            return "Others see that once the base's owner has approved it."
        return "Others see that when this run ends, or at its next checkpoint."


def offered(*, read_only: bool) -> tuple[ToolDefinition, ...]:
    """A run that may write nowhere offers only the tools that read."""
    return tuple(each for each in DEFINITIONS.values() if each.read_only or not read_only)


def _entry(path: str, node: Node) -> str:
    if node.is_folder:
        return f"{printable(path)}/"
    detail = "symlink" if node.kind == "symlink" else count(node.size, "byte")
    return f"{printable(path)} ({detail})"


async def _change(found: Found, version: int) -> list[str]:
    """The rows of the diff that made a version."""
    workspace, ref, node = found
    new = (
        await paths.version(workspace.reader, ref, node, version) if node.version else node.content
    )
    earlier = [e.content for e in await workspace.reader.versions(node.id) if e.version < version]
    sides = [earlier[-1] if earlier else Content.of(b""), new]
    if merge.is_too_large(*(side.size for side in sides)):
        raise Invalid(f"That version of {ref} is too large to compare.")
    old_text, new_text = [texts.shown(ref, await workspace.contents.whole(side)) for side in sides]
    diff = diffs.unified(old_text.encode(), new_text.encode(), "before", f"version {version}")
    return pages.lines_of(diff)
