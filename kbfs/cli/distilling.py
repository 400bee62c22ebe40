"""`kbfs distill`."""

import contextlib
from datetime import date, timedelta
from pathlib import Path

import click

import kbfs
from kbfs.cli import libraries, output
from kbfs.cli.common import FOLDER, REF, as_terms, given_url
from kbfs.model.errors import KbfsError, Unknown
from kbfs.model.names import Ref

_PIECES = "pieces"
_PIECES_URL = "http://localhost:39300/model_context_protocol/2025-03-26/mcp"


class _DocumentTarget:
    def __init__(self, store: "kbfs.Store", ref: Ref) -> None:
        self.name = str(ref)
        self._store = store
        self.deny = store.base(ref.base).deny
        try:
            seen = store.read(self.name)
        except Unknown:
            self.data, self._version, self._id = b"", 0, None
        else:
            self.data, self._version, self._id = seen.data, seen.version, seen.id

    def write(self, data: bytes) -> None:
        self._store.write(self.name, data, expect=self._version, id=self._id)


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...", type=click.Path())
@click.option(
    "--repo", type=FOLDER, default=".", metavar="DIR", help="The repository. Default: here."
)
@click.option(
    "--other-repo",
    "other_repos",
    type=FOLDER,
    multiple=True,
    metavar="DIR",
    help="Another checkout that the notes cover. A line that fits it better is dropped.",
)
@click.option("--target", type=FOLDER, metavar="FILE", help="The context file, such as AGENTS.md.")
@click.option("--document", type=REF, metavar="REF", help="A document in a base, as the target.")
@click.option(
    "--deny",
    multiple=True,
    metavar="TERM",
    callback=as_terms,
    help="Drop every line that has it. Adds to DIR/.distillignore, which has a term to a line.",
)
@click.option(
    "--alias",
    "aliases",
    multiple=True,
    metavar="WORD",
    callback=as_terms,
    help="Another name for the project, or for a part of it.",
)
@click.option(
    "--days", type=click.IntRange(1, 36500), metavar="N", help="Leave out sessions older than that."
)
@click.option("--any-tense", is_flag=True, help='Keep "Add a flag" too, as from a changelog.')
@click.option("--strict", is_flag=True, help="Want more evidence, and ask about the other lines.")
@click.option("--dry-run", is_flag=True, help="Print the diff, and write nothing.")
@click.option("--explain", is_flag=True, help="Give each line, with the words that decided.")
@click.option("--pieces-url", default=_PIECES_URL, metavar="URL", help="Default: localhost:39300.")
def distill(
    sources: tuple[str, ...],
    repo: Path,
    other_repos: tuple[Path, ...],
    target: Path | None,
    document: Ref | None,
    deny: tuple[str, ...],
    aliases: tuple[str, ...],
    days: int | None,
    any_tense: bool,
    strict: bool,
    dry_run: bool,
    explain: bool,
    pieces_url: str,
) -> None:
    """Filter work notes into an agent's context file.

    A SOURCE is a file of Markdown or JSON Lines, a folder of them, - for stdin, or `pieces` for
    PiecesOS. A line is kept if it names no person and no denied term, is about the repository,
    and tells of work done. It shows the diff, and writes only after a yes at a terminal. Lines
    that leave a doubt are listed apart, and left out unless you tick them.
    """
    if (target is None) == (document is None):
        raise click.UsageError("Give either --target FILE or --document BASE/PATH.")
    libraries.require("distill")
    from kbfs.api.connecting import connect
    from kbfs.cli import distill_question
    from kbfs.cli.distill_review import Review
    from kbfs.distill import repository, sources as reading
    from kbfs.distill.funnel import Funnel
    from kbfs.distill.relevance import Relevance
    from kbfs.distill.target import FileTarget
    from kbfs.text.terms import separated

    since = date.today() - timedelta(days) if days else None
    files = reading.files_of((Path(each) for each in sources if each != _PIECES), target)
    leave_out = [*files, target] if target else files
    texts = {file: reading.text_of(file) for file in files}
    rows = {row.strip() for text in texts.values() for row in text.split("\n")}
    vocabulary = repository.vocabulary(repo, aliases, leave_out, rows)
    twins = repository.twins(other_repos, repo)
    for twin in twins:
        output.note(f"{twin} is a checkout of this same project, so it takes no lines.")
    rivals = [each for each in other_repos if each not in twins]
    others = repository.others(rivals, repo, leave_out, rows)
    relevance = Relevance(vocabulary, others, strict=strict)
    terms = [*separated(deny), *repository.denied_terms(repo)]
    sessions = [each for file in files for each in reading.sessions_in(texts[file], file)]
    if _PIECES in sources:
        from kbfs.distill import pieces

        if not vocabulary.names:
            raise KbfsError(f"{repo} has no name to search PiecesOS for; give one with --alias.")
        sessions += pieces.read(pieces_url, vocabulary.names, since)
    if days and (undated := sum(bool(each.lines) and not each.day for each in sessions)):
        output.note(f"--days cannot leave out sessions that have no date: {undated:,} here.")

    with contextlib.ExitStack() as stack:
        goal: FileTarget | _DocumentTarget
        if document:
            goal = _DocumentTarget(stack.enter_context(connect(given_url())), document)
            terms += goal.deny
        else:
            assert target
            goal = FileTarget(target)
        funnel = Funnel(sessions, relevance, terms, any_tense=any_tense)
        ticked = () if not dry_run and distill_question.can_be_asked() else None
        review = Review(goal.name, goal.data, funnel.run(since), funnel.private, ticked)
        if not output.wants_json():
            review.show(explain=explain)
        if not any_tense and review.is_mostly_another_tense():
            output.note(
                "Most relevant lines are not in the past. If they record what was done, as a "
                "changelog does, add --any-tense."
            )
        if not dry_run:
            review = distill_question.approved(review, is_shown=not output.wants_json())
        writes = review.data != goal.data and not dry_run
        if writes:
            goal.write(review.data)
        if output.wants_json():
            output.emit(review.as_json() | {"written": writes})
        elif writes:
            output.note(f"Wrote {goal.name}.")
