"""Fills the templates. All text is escaped, and what could hide or reorder it is spelled out."""

import re
import secrets
from datetime import UTC, datetime

import jinja2
from markupsafe import Markup, escape
from starlette.responses import HTMLResponse

from kbfs.model import phrases, wording
from kbfs.web import urls

# By the start of a run's label: what the command did, and what to say if the base stayed as it was.
_COMMANDS = {
    "put": ("saved a document", "asked to save a document"),
    "rm": ("deleted", "asked to delete"),
    "mv": ("renamed", "asked to rename"),
    "mkdir": ("made a folder", "asked to make a folder"),
    "empty": ("emptied a base", "asked to empty a base"),
    "import --sync": ("synced a folder", "asked to sync a folder"),
    "import": ("imported a folder", "asked to import a folder"),
    "restore": ("restored", "asked to restore"),
    "purge": ("erased a document", "asked to erase a document"),
    "redact": ("redacted a term", "redacted a term"),
    "base split": ("moved a folder to a new base", "asked to split off a folder"),
    "undo": ("undid a run", "asked to undo a run"),
    "holds confirm": ("confirmed a hold", "asked to confirm a hold"),
    "holds dismiss": ("dismissed a hold", "dismissed a hold"),
    "proposals approve": ("landed a proposal", "asked to approve a proposal"),
    "proposals reject": ("rejected a proposal", "rejected a proposal"),
    "conflicts resolve": ("resolved a conflict", "asked to resolve a conflict"),
    "settle": ("settled decisions", "asked to settle decisions"),
}

_SETTINGS = {
    "max_size": "the largest document",
    "max_delete": "the most deletions",
    "retention": "the time to keep history",
    "deny": "the denied terms",
    "block_secrets": "the refusal of keys and passwords",
    "quota": "the quota",
    "run_quota": "the quota of a run",
    "read_only": "whether it may write",
    "may_empty": "whether it may empty the base",
    "review": "its review",
    "continues": "whether it goes on from its proposals",
    "at": "its pin",
    "write": "its folders",
    "folder": "the base's name in its runs",
}


def size(count: float) -> str:
    if count < 1024:
        return phrases.count(int(count), "byte")
    for unit in ("KiB", "MiB", "GiB", "TiB"):
        count /= 1024
        if count < 1024 or unit == "TiB":
            break
    return f"{count:.1f} {unit}".replace(".0 ", " ")


def _ago(moment: datetime) -> Markup:
    seconds, local = int((datetime.now(UTC) - moment).total_seconds()), moment.astimezone()
    text = f"{local.day} {local:%b %Y}"
    for limit, unit, length in (
        (3600, "minute", 60),
        (86400, "hour", 3600),
        (604800, "day", 86400),
    ):
        if -60 < seconds < limit:
            text = f"{phrases.count(seconds // length, unit)} ago" if seconds >= 60 else "just now"
            break
    exact = f"{local:%Y-%m-%d %H:%M:%S %Z}"
    return Markup('<time datetime="{}" title="{}">{}</time>').format(local.isoformat(), exact, text)


def _sentence(text: str) -> Markup:
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(phrases.printable(text)))))


def _command(label: str, has_changed: object) -> str:
    words = (each[not has_changed] for start, each in _COMMANDS.items() if label.startswith(start))
    more = re.search(r" and \d+ more$", label)
    return next((f"{each}{more[0] if more else ''}" for each in words), label)


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("kbfs.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    lstrip_blocks=True,
    auto_reload=False,
    finalize=lambda value: phrases.printable(value) if type(value) is str else value,
)
_ENVIRONMENT.filters |= {
    "size": size,
    "ago": _ago,
    "sentence": _sentence,
    "command": _command,
    "setting": lambda name: _SETTINGS.get(name, name),
    "of": phrases.count,
    "name": urls.name,
    "parent": urls.parent,
    "trail": urls.trail,
    "exactly": escape,  # for what a form must send back as it is
    "lines": lambda text: escape(phrases.printable(text, keep="\n\r\t")),
}
_ENVIRONMENT.globals |= {"at": urls.at, "with_query": urls.with_query, "wording": wording}
_ENVIRONMENT.globals["nonce"] = lambda: secrets.token_urlsafe(8)
_DEFAULTS: dict[str, object] = {
    "waiting": 0,
    "said": None,
    "error": None,
    "base": None,
    "is_inside": False,
    "typed": {},
}


def page(template: str, status: int = 200, **values: object) -> HTMLResponse:
    text = _ENVIRONMENT.get_template(f"{template}.html").render(_DEFAULTS | values)
    return HTMLResponse(text.encode(errors="replace"), status)


def problem(status: int, title: str, text: str, **values: object) -> HTMLResponse:
    return page("problem", status, title=title, text=text, **values)
