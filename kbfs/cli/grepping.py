"""`kbfs grep`."""

import contextlib
import functools
import itertools
import sys
from typing import Any, Literal

import click

import kbfs
from kbfs.cli import output, upkeep
from kbfs.cli.common import NUMBER, in_store
from kbfs.cli.places import Where, locate
from kbfs.cli.unread import Unread
from kbfs.frontends.daemon import client
from kbfs.model.errors import Unknown
from kbfs.model.phrases import printable
from kbfs.model.texts import placed
from kbfs.search.globs import PathFilter, admits_in_order
from kbfs.search.matching import Grepped, Matcher, Options

_Shows = Literal["lines", "counts", "names", "other names", "nothing"]
_Rules = list[tuple[bool, str]]  # whether each includes, and its glob
# The first of these flags that is given decides, as in grep.
_SHOWS: dict[str, _Shows] = {
    "quiet": "nothing",
    "names": "names",
    "others": "other names",
    "counts": "counts",
}
_ORDER = "kbfs.grep.order"


class _Answered(Exception):
    """With -q, the first match decides it."""


class _Printer:
    def __init__(
        self,
        shows: _Shows,
        rules: _Rules,
        *,
        paths: bool,
        places: bool,
        binaries: bool,
        separates: bool,
    ) -> None:
        self._shows = shows
        self._rules = rules
        self._paths = paths
        self._places = places
        self._binaries = binaries
        self._separates = separates
        self._on_terminal = sys.stdout.isatty()
        self._last: tuple[str, int] | None = None
        self.json: list[dict[str, object]] | None = [] if output.wants_json() else None
        self.matched = False

    def __call__(self, prefix: str, result: Grepped) -> None:
        if self._rules and not admits_in_order(self._rules, result.path):
            return
        path = prefix + result.path
        lines = result.lines if self._binaries or not result.is_binary else []
        self.matched |= bool(lines)
        if self._shows == "nothing" and lines:
            raise _Answered
        if self._shows == "counts":
            self._put(":", path=path, count=len(lines))
        elif self._shows == ("names" if lines else "other names"):
            self._put(":", path=path)
        elif self._shows == "lines" and lines:
            if not result.is_binary:
                self._put_lines(path, result)
            elif self.json is not None:
                self._put(":", path=path, line=None, text=None)
            else:
                output.note(f"{path}: binary file matches")
        if self._on_terminal:
            sys.stdout.buffer.flush()

    def _put_lines(self, path: str, result: Grepped) -> None:
        marked = [(*e, ":") for e in result.lines] + [(*e, "-") for e in result.context]
        for number, line, mark in sorted(marked, key=lambda each: each[0]):
            if self._separates and self._last not in (None, (path, number - 1), (path, number)):
                sys.stdout.buffer.write(b"--\n")
            self._last = path, number
            # With -o, a pattern of bytes can take a part of a character.
            fields: dict[str, object] = {"text": (text := line.decode(errors="replace"))}
            if (place := result.place(number)) and self.json is not None:
                fields["place"] = place
            elif self._places:
                fields["text"] = placed(place, text)
            self._put(mark, path=path, line=number, **fields)

    def _put(self, mark: str, **fields: object) -> None:
        if self.json is not None:
            self.json.append(fields | ({"context": True} if mark == "-" else {}))
            return
        if not self._paths and len(fields) > 1:
            del fields["path"]
        line = mark.join(map(str, fields.values()))
        if self._on_terminal:
            line = printable(line.removesuffix("\r"), keep="\t")
        sys.stdout.buffer.write(f"{line}\n".encode())


class _Command(click.Command):
    """Notes the order of --include and --exclude, which click's values do not tell."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, order = self.make_parser(ctx).parse_args([*args])
        ctx.meta[_ORDER] = [each.name for each in order if each.name in ("include", "exclude")]
        return super().parse_args(ctx, args)


@click.command(cls=_Command, context_settings={"help_option_names": ["--help"]})
@click.argument("first", required=False, metavar="PATTERN")
@click.argument("rest", nargs=-1, metavar="[BASE[/FOLDER]]...")
@click.option("-e", "--regexp", "patterns", multiple=True, metavar="PATTERN", help="Repeatable.")
@click.option("-i", "--ignore-case", is_flag=True, help="Upper and lower case are alike.")
@click.option("-F", "--fixed-strings", "fixed", is_flag=True, help="PATTERN is plain text.")
@click.option(
    "-P", "--perl-regexp", "perl", is_flag=True, help="PATTERN is as Perl or rg takes it."
)
@click.option("-w", "--word-regexp", "words", is_flag=True, help="Match whole words only.")
@click.option("-x", "--line-regexp", "whole_lines", is_flag=True, help="Match whole lines only.")
@click.option("-v", "--invert-match", "invert", is_flag=True, help="Take the other lines.")
@click.option("-o", "--only-matching", is_flag=True, help="Print only what matches.")
@click.option("-l", "--files-with-matches", "names", is_flag=True, help="Print paths only.")
@click.option("-L", "--files-without-match", "others", is_flag=True, help="Print the other paths.")
@click.option("-c", "--count", "counts", is_flag=True, help="Print each document's count of lines.")
@click.option("-q", "--quiet", is_flag=True, help="Print nothing; the exit code tells.")
@click.option("-h", "--no-filename", "no_paths", is_flag=True, help="Leave the paths out.")
@click.option("-I", "no_binaries", is_flag=True, help="A binary document never matches.")
@click.option("-A", "--after-context", "after", type=NUMBER, metavar="N", help="Lines after each.")
@click.option("-B", "--before-context", "before", type=NUMBER, metavar="N", help="Lines before.")
@click.option("-C", "--context", type=NUMBER, metavar="N", help="Lines before and after.")
@click.option("-m", "--max-count", "most", type=NUMBER, metavar="N", help="Of each document.")
@click.option("--include", multiple=True, metavar="GLOB", help="Only documents with such a name.")
@click.option("--exclude", multiple=True, metavar="GLOB", help="No documents with such a name.")
@click.option(
    "--exclude-dir", "exclude_folders", multiple=True, metavar="GLOB", help="Nor folders."
)
@click.option("-r", "-R", "-n", "-E", "-H", is_flag=True, expose_value=False, help="The default.")
@click.option(
    *("--recursive", "--line-number", "--extended-regexp", "--with-filename", "-s"),
    is_flag=True,
    expose_value=False,
    hidden=True,
)
@click.option("--color", is_flag=False, flag_value="", expose_value=False, hidden=True)
@click.option(
    "--timeout",
    type=click.FloatRange(0.01, 86400),
    default=20,
    metavar="SECONDS",
    help="Stop after this much matching. Default: 20.",
)
def grep(first: str | None, rest: tuple[str, ...], patterns: tuple[str, ...], **flags: Any) -> int:
    """Search as `grep -rnE` does, but in the store. Prints path:line:text.

    Inside a run, it sees what the run sees, takes paths such as . too, and with no place searches
    the current folder. Exits 1 if nothing matches.
    """
    arguments = () if first is None else (first, *rest)  # with -e, the first is a place too
    if not patterns and not arguments:
        raise click.UsageError("Give a pattern.")
    pattern = "\n".join(patterns or arguments[:1])
    places = locate(arguments if patterns else arguments[1:])
    given = [shows for flag, shows in _SHOWS.items() if flags.pop(flag)]
    shows: _Shows = given[0] if given else "lines"
    context = flags.pop("context")
    has_context = {context, flags["before"], flags["after"]} != {None}
    for side in ("before", "after"):
        flags[side] = (context or 0) if flags[side] is None else flags[side]
    flags["only_matching"] &= shows == "lines"
    if shows not in ("lines", "counts") and flags["most"] != 0:
        flags["most"] = 1
    flags["names_only"] = shows not in ("lines", "counts") and not flags["no_binaries"]
    rules = _take_ordered_rules(flags)
    printer = _Printer(
        shows,
        rules,
        paths=not flags.pop("no_paths"),
        places=not flags["only_matching"],
        binaries=not flags.pop("no_binaries"),
        separates=has_context and not output.wants_json(),
    )
    missing: list[Unknown] = []
    paths = PathFilter(*(flags[name] for name in PathFilter._fields))
    unread = Unread(lambda path: paths.admits(path) and admits_in_order(rules, path))
    with contextlib.suppress(_Answered):
        for where in places:
            try:
                names_all = shows in ("counts", "other names")
                _search(where, pattern, printer, unread, names_all, **flags)
            except Unknown as error:  # as in grep, the other places are still searched
                missing.append(error)
    if len(missing) == len(places) == 1:
        raise missing[0]
    for each in missing:
        output.note(f"kbfs: {each.for_shell}")
    if shows != "nothing":
        unread.tell()
    if printer.json is not None:
        output.emit(printer.json)
    return 0 if printer.matched and not missing else 1


def _take_ordered_rules(flags: dict[str, Any]) -> _Rules:
    """A search lets every exclusion win. So where an --include follows an --exclude, both kinds
    are taken out of the flags, to be applied to its results."""
    order = click.get_current_context().meta[_ORDER]
    if ("exclude", "include") not in itertools.pairwise(order):
        return []
    PathFilter(flags["include"], flags["exclude"]).check()
    globs = {name: iter(flags[name]) for name in order}
    flags.update(include=(), exclude=())
    return [(name == "include", next(globs[name])) for name in order]


def _search(
    where: Where, pattern: str, printer: _Printer, unread: Unread, names_all: bool, **flags: Any
) -> None:
    found = functools.partial(printer, where.prefix)

    async def directly(store: "kbfs.AsyncStore") -> None:
        await upkeep.before_a_grep(store, where.ref.base)
        await store.grep(str(where.ref), pattern, **flags, every_document=names_all, found=found)
        await unread.ask_store(store, where)

    if where.run is None:
        in_store(directly)
        return
    paths = PathFilter(*map(flags.pop, PathFilter._fields))
    timeout = flags.pop("timeout")
    matcher = Matcher(pattern, Options(**flags, paths=paths), timeout)
    documents = client.search(where.run, where.ref, matcher.sieve, names_all=names_all, paths=paths)
    for document in documents:
        for each in matcher.flush(names_all) if matcher.add(*document) else ():
            found(each)
    for each in matcher.flush(names_all):
        found(each)
    unread.ask_run(where)
