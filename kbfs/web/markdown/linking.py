"""Makes a page of a text's pieces: finds where its links lead, and renders what it embeds."""

import contextlib
from urllib.parse import quote

from markupsafe import Markup

from kbfs import AsyncStore, Entry, Unknown
from kbfs.documents import hyperlinks
from kbfs.text import codec
from kbfs.web import urls
from kbfs.web.downloads import picture_type
from kbfs.web.markdown.pieces import (
    ANCHOR,
    MOST_OUTPUT,
    MOST_SECONDS,
    MOST_SOURCE,
    SUFFIXES,
    Job,
    NotRendered,
    Reference,
)
from kbfs.web.markdown.renderer import Renderer

_MOST_EMBEDS = 50
_DEEPEST_EMBED = 4

# The documents that are being rendered, the outermost first, each with the part that is wanted.
_Trail = tuple[tuple[str, str], ...]


async def render(
    store: AsyncStore, renderer: Renderer, base: str, path: str, source: str
) -> Markup:
    """Raises `NotRendered` if the document itself passes a bound. An embedded one that does
    becomes a link."""
    if len(source) > MOST_SOURCE:
        raise NotRendered(f"it is longer than {MOST_SOURCE // 2**10} KiB")
    return await _Page(store, renderer, base).html(Job(source), ((path, ""),))


class _Page:
    """What is left of the bounds, which a document shares with all that it embeds."""

    def __init__(self, store: AsyncStore, renderer: Renderer, base: str) -> None:
        self._store = store
        self._renderer = renderer
        self._base = base
        self._seconds = MOST_SECONDS
        self._output = MOST_OUTPUT
        self._targets = hyperlinks.MOST_TARGETS
        self._embeds = 0

    async def html(self, job: Job, trail: _Trail) -> Markup:
        pieces, seconds, why_not = await self._renderer.render(job, self._seconds)
        self._seconds -= seconds
        if why_not:
            raise NotRendered(why_not)
        self._spend(sum(len(piece) for piece in pieces if isinstance(piece, str)))
        found = await self._follow(trail[-1][0], [p for p in pieces if isinstance(p, Reference)])
        parts = []
        for piece in pieces:
            if isinstance(piece, Reference):
                parts.append(await self._element(piece, found.get(_key(piece)), trail))
            else:
                parts.append(Markup(piece))
        return Markup().join(parts)

    def _spend(self, characters: int) -> None:
        if characters > self._output:
            raise NotRendered("it would make too large a page")
        self._output -= characters

    async def _follow(
        self, path: str, references: list[Reference]
    ) -> dict[tuple[bool, str], Entry]:
        keys, found = set(map(_key, references)), dict[tuple[bool, str], Entry]()
        if len(keys) > self._targets:
            raise NotRendered(f"it links to more than {hyperlinks.MOST_TARGETS:,} places")
        self._targets -= len(keys)
        for wiki in {is_wiki for is_wiki, target in keys if target}:
            targets = [target for is_wiki, target in keys if is_wiki == wiki]
            entries = await self._store.follow(f"{self._base}/{path}", targets, wiki=wiki)
            found |= {(wiki, target): entry for target, entry in entries.items()}
        if any(not each.target and each.kind == "embed" for each in references):
            with contextlib.suppress(Unknown):  # it is the preview of a new document
                found[True, ""] = await self._store.stat(f"{self._base}/{path}")
        return found

    async def _element(self, reference: Reference, entry: Entry | None, trail: _Trail) -> Markup:
        made = self._opening(reference, entry, trail)
        label = reference.label or reference.target or reference.part
        if reference.kind != "link":
            made += Markup("{}</a>").format(label)
        if entry and entry.kind == "document" and reference.kind != "link":
            if picture_type(entry.path):
                width = Markup(' width="{}"').format(reference.width) if reference.width else ""
                made = Markup('<img src="{}" alt="{}" loading="lazy"{}>').format(
                    urls.at(self._base, "raw", entry.path), reference.label, width
                )
            elif reference.kind == "embed" and entry.path.lower().endswith(SUFFIXES):
                self._spend(len(made) + 100)
                return await self._embedded(made, entry, reference.part, trail)
        self._spend(len(made))
        return made

    def _opening(self, reference: Reference, entry: Entry | None, trail: _Trail) -> Markup:
        path, anchor = trail[-1][0], f"#{ANCHOR}{quote(reference.part)}" * bool(reference.part)
        if entry or not reference.target:
            page = urls.at(self._base, "files", entry.path if entry else path)
            is_here = not entry and len(trail) == 1
            return Markup('<a href="{}">').format(anchor if is_here else page + anchor)
        if (new := hyperlinks.path_to_create(urls.parent(path), *_key(reference))) is None:
            return Markup('<a class="missing" title="This leads out of the base">')
        return Markup('<a class="missing" href="{}" title="There is no {} yet">').format(
            urls.at(self._base, "files", new), new
        )

    async def _embedded(self, link: Markup, entry: Entry, part: str, trail: _Trail) -> Markup:
        self._embeds += 1
        try:
            if (entry.path, part) in trail:
                raise NotRendered("it embeds itself")
            if len(trail) > _DEEPEST_EMBED or self._embeds > _MOST_EMBEDS:
                raise NotRendered("this page embeds too much")
            if entry.size > MOST_SOURCE:
                raise NotRendered("it is too long")
            ref = f"{self._base}/{entry.path}"
            data = (await self._store.read(ref, id=entry.id, version=entry.version)).data
            if why_not := codec.why_not_text(data):
                raise NotRendered(why_not)
            job = Job(codec.as_text(data), self._embeds, part)
            html = await self.html(job, (*trail, (entry.path, part)))
        except (NotRendered, Unknown) as error:
            why = str(error) if isinstance(error, NotRendered) else "it has just been removed"
            return Markup('{} <span class="quiet">(not shown, as {})</span>').format(link, why)
        # Unlike a div, a section keeps an `<li>` inside it from closing one outside.
        box = Markup('<section class="embed"><p class="quiet">{}</p>{}</section>')
        return box.format(link, html)


def _key(reference: Reference) -> tuple[bool, str]:
    return reference.is_wiki, reference.target
