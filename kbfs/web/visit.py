"""What every handler has: the request's values, the store, and the ways to answer."""

import contextlib
import hashlib
import json
import logging
import re
import secrets
from collections.abc import Awaitable, Callable, MutableMapping
from typing import NamedTuple

import trio
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.types import Message

from kbfs import (
    AsyncStore,
    Blocked,
    Denied,
    Entry,
    Invalid,
    KbfsError,
    OverQuota,
    Refused,
    TooLarge,
    Unavailable,
    Unknown,
)
from kbfs.web import templating, urls
from kbfs.web.access import Access, matches
from kbfs.web.handover import Handover
from kbfs.web.markdown.renderer import Renderer
from kbfs.web.repeats import Repeats
from kbfs.web.rights import Need, Rights

log = logging.getLogger(__name__)

# A browser sends each byte of a text as up to three, and each newline as six.
LONGEST_FORM = 32 * 2**20
_TYPED = ("text", "deny", "write", "reason")  # the fields that a page of an error gives back
# With no-store, Back would forget what was typed or ticked on these pages. They are kept only for
# the cookie with which they came. A redaction's are left out, as its term must not be kept.
_FILLED_IN = {
    "decisions",
    "editor",
    "link",
    "new_token",
    "new_webhook",
    "problem",
    "proposal",
    "run",
    "settings",
    "settle",
    "snapshots",
    "taken",
}
_IN_DOUBT = "It is not known whether that was saved."
_MOST_DETAILS = 20
_STATUS: dict[type[KbfsError], tuple[int, str]] = {
    Unknown: (404, "Not found"),
    Denied: (403, "Not allowed"),
    Blocked: (403, "Not stored"),
    TooLarge: (413, "Too large"),
    OverQuota: (507, "No room"),
    Unavailable: (503, "The store does not answer"),
    Invalid: (400, "That cannot be done"),
}


class Said(NamedTuple):
    """What a change tells the page that follows it."""

    text: str
    details: tuple[str, ...] = ()
    link: tuple[str, str] | None = None  # its text and its address
    saved: str | None = None  # the editor whose draft is no longer needed
    is_refusal: bool = False


def some(lines: list[str]) -> tuple[str, ...]:
    """As many details as a notice has room for."""
    more = [f"And {len(lines) - _MOST_DETAILS:,} more."] * (len(lines) > _MOST_DETAILS)
    return (*lines[:_MOST_DETAILS], *more)


class Site(NamedTuple):
    store: AsyncStore
    access: Access
    said: MutableMapping[str, Said]
    repeats: Repeats[Response]
    renderer: Renderer
    turns: MutableMapping[str, trio.Lock]  # by base


def status_of(error: KbfsError) -> int:
    return _STATUS.get(type(error), (409, ""))[0]


def cause_of(error: KbfsError) -> str:
    """An outage's own words say where Postgres is, which is only for whoever runs the server."""
    if isinstance(error, OverQuota):
        return f"{error.cause.removesuffix('.')}. Whoever runs kbfs can raise the quota."
    if not isinstance(error, Unavailable):
        return error.cause
    log.warning("%s", error)
    return "The store does not answer; try again in a moment."


def not_done(error: KbfsError, words: str = "Nothing was changed.") -> str:
    """Says why a change has failed. In an outage, it may have been made all the same."""
    return f"{_IN_DOUBT if isinstance(error, Unavailable) else words} {cause_of(error)}"


class Visit:
    def __init__(self, site: Site, request: Request) -> None:
        self.rights = Rights(site.store, request.user)
        self.store = self.rights.store("viewer")
        self.decidable = self.rights.store("owner")
        self.renderer = site.renderer
        self.has_people = site.access.proxy is not None
        self.request = request
        self.base: str = request.path_params.get("base", "")
        self.path: str = request.path_params.get("path", "").strip("/")
        self.form = FormData()
        self._site = site

    @property
    def ref(self) -> str:
        return f"{self.base}/{self.path}"

    @property
    def id(self) -> int:
        return int(self.request.path_params["id"])

    @property
    def turn(self) -> trio.Lock:
        return self._site.turns.setdefault(self.base, trio.Lock())

    @property
    def handover(self) -> Handover:
        return Handover(self._site.access, self.request)

    @property
    def _key(self) -> str:
        return self._site.access.form_key(self.request.user)

    def text(self, name: str) -> str:
        value = self.form.get(name, self.request.query_params.get(name, ""))
        return value if isinstance(value, str) else ""

    def optional(self, name: str) -> str | None:
        return self.text(name) or None

    def number(self, name: str) -> int | None:
        if (text := self.text(name)) and not re.fullmatch("[0-9]{1,18}", text):
            raise Invalid(f'"{name}" is not a number; go back, and reload the page.')
        return int(text) if text else None

    def version(self) -> int:
        """The one that the person saw. No change is made without it."""
        if (version := self.number("version")) is None:
            raise Invalid("The form names no version; go back, and reload the page.")
        return version

    async def find(self, ref: str = "") -> Entry | None:
        """Looks up a BASE/PATH, by default the one in the address. None means that it is free."""
        with contextlib.suppress(Unknown):
            return await self.store.stat(ref or self.ref)
        return None

    async def check_folder(self) -> None:
        """Adding to the old path of a folder that has left would make that folder anew."""
        if self.optional("folder") and await self.find() is None:
            raise Refused(f"The folder {self.path} has been moved or deleted since you began.")

    async def read_form(self, limit: int = LONGEST_FORM, too_large: str = "") -> None:
        """Reads the request's form. Only a form that this page gave out has the key."""
        size = 0

        async def receive() -> Message:
            nonlocal size
            message = await self.request.receive()
            size += len(message.get("body", b""))
            if size <= limit:
                return message
            raise TooLarge(too_large or "That is too long to send; go back, and shorten it.")

        try:
            self.form = await Request(self.request.scope, receive).form(max_part_size=limit)
        except HTTPException as error:
            raise Invalid(f"The form cannot be read: {error.detail}") from None
        key = self.form.get("key")
        if not isinstance(key, str) or not matches(key, self._key):
            raise Denied(
                "That form is out of date, so nothing was changed; go back, and reload it."
            )

    async def check_rights(self, need: Need) -> None:
        request = self.request
        try:
            await self.rights.check(need, request.path_params, request.scope["path"].split("/")[1])
        except KbfsError:
            if request.method == "POST":  # so that the answer can give an editor's text back
                with contextlib.suppress(KbfsError):
                    await self.read_form()
            raise

    async def once(self, work: Callable[[], Awaitable[Response]]) -> Response:
        """Carries out a form that has been read, unless it has just been carried out."""
        if not self.text("shown"):
            return await work()
        values = [
            (name, value if isinstance(value, str) else (value.filename, value.size))
            for name, value in self.form.multi_items()
        ]
        form = hashlib.sha256(json.dumps([self.request.scope["path"], values]).encode()).digest()
        return await self._site.repeats.once(form, work)

    async def page(self, template: str, status: int = 200, /, **values: object) -> Response:
        waiting = 0
        if status != 503:
            with contextlib.suppress(KbfsError):  # an editor must show its text without the store
                waiting = await self.decidable.waiting()
        usual = {
            "is_inside": True,
            "key": self._key,
            "person": self.rights.person,
            "is_proxied": self._site.access.is_proxied,
            "may": self.rights.may,
            "may_give_token": self.rights.may_give_token,
            "owns_any": self.rights.owns_any(),
            "said": self._site.said.pop(self.text("said"), None),
            "waiting": waiting,
            "base": self.base,
            "path": self.path,
            "is_paged": bool(self.text("after")),
        }
        response = templating.page(template, status, **usual | values)
        if template in _FILLED_IN:
            response.headers.update({"cache-control": "private, no-cache", "vary": "cookie"})
        return response

    def go(self, address: str, said: Said | str) -> Response:
        key = secrets.token_urlsafe(6)
        self._site.said[key] = Said(said) if isinstance(said, str) else said
        return RedirectResponse(urls.with_query(address, said=key), 303)


Handler = Callable[[Visit], Awaitable[Response]]


def endpoint(site: Site, handler: Handler, need: Need) -> Callable[[Request], Awaitable[Response]]:
    """A handler reads its own form if it knows the limit, or has text to give back."""

    async def answer(request: Request) -> Response:
        visit = Visit(site, request)
        try:
            await visit.check_rights(need)
            if request.method == "POST" and not hasattr(handler, "reads_its_form"):
                await visit.read_form()
                return await visit.once(lambda: handler(visit))
            return await handler(visit)
        except KbfsError as error:
            other = "Nothing was changed" if request.method == "POST" else "That cannot be shown"
            status, title = _STATUS.get(type(error), (409, other))
            words = not_done(error, "").strip() if request.method == "POST" else cause_of(error)
            if request.method == "POST" and isinstance(error, Unknown):
                title, words = "Nothing was changed", f"It may have been done already. {words}"
            typed = {name: visit.text(name) for name in _TYPED if visit.form.get(name)}
            return await visit.page("problem", status, title=title, text=words, typed=typed)
        except ClientDisconnect:
            return Response(status_code=400)
        except Exception:
            log.exception("%s %r failed unexpectedly", request.method, request.scope["path"])
            text = "This is a fault in kbfs. The terminal of `kbfs serve` has the details."
            return templating.problem(500, "Something went wrong", text)
        finally:
            await visit.form.close()

    return answer


def one_at_a_time(handler: Handler) -> Handler:
    """For a handler that compares a form with a base's settings, and then changes those."""

    async def in_turn(visit: Visit) -> Response:
        async with visit.turn:
            return await handler(visit)

    return in_turn


def reads_its_form(handler: Handler) -> Handler:
    handler.__dict__["reads_its_form"] = True
    return handler
