"""Finds keys, tokens and passwords by their form. It aims never to take prose or code for one.

Each pattern starts at a literal and is bounded, so the time is linear.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_BY_PREFIX = {
    "a private key": r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----",
    "an AWS access key": r"A[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9])",
    "a GitHub token": r"g(?:h[pousr]_[A-Za-z0-9]{30,255}|ithub_pat_\w{40,255})",
    "a GitLab token": r"glpat-[\w-]{20,255}",
    "a Slack token": r"x(?:ox[abeprs]|app)-[A-Za-z0-9-]{10,255}",
    "a Slack webhook": r"hooks\.slack\.com/services/T\w{5,20}/B\w{5,20}/\w{16,64}",
    "a Stripe key": r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,255}",
    "a Google API key": r"AIza[\w-]{35}",
    "an API key": r"sk-(?:(?:ant|proj|svcacct|or)-[\w-]{16,400}|[A-Za-z0-9]{20,255})",
    "a Hugging Face token": r"hf_[A-Za-z0-9]{30,64}",
    "an npm token": r"npm_[A-Za-z0-9]{36}",
    "a PyPI token": r"pypi-AgE[\w-]{50,500}",
    "a SendGrid key": r"SG\.[\w-]{20,24}\.[\w-]{39,50}",
    "a JSON web token": r"eyJ[\w-]{8,400}+\.eyJ[\w-]{8,1500}+\.[\w-]{8,1000}",
}
# These are secrets only if their value does not look like a word or a placeholder.
_BY_CONTEXT = {
    "a password in a URL": r"://[^\s/:@]{0,64}+:(?P<value>[^\s/@]{3,200}+)@",
    "a bearer token": r"(?:earer|EARER) +(?P<value>[\w.~+/=-]{16,1500})",
    "a password or key": r"""(?ix) (?: passw(?:or)?d | senha | secret | token | key ) ["']?
        [ ]{0,8} (?: [:=] | => | := ) [ ]{0,8} ["'`]?
        (?P<value> [^\s"'`,;()\[\]]{8,500}+ ) (?![(\[])""",
}
_KEY_NAME = re.compile(r"(?i)(?:api|access|secret|private|auth|signing|license)[ _.-]?$")
_PLACEHOLDER = re.compile(
    r"(?i)[<>{}$%*…]{1}.*[>}*…]$|^[$%]|x{4}|\.\.\.|your|change.?me|placeholder|redacted|^pass(word)?$"
)
_PATTERNS = [(kind, re.compile(text)) for kind, text in (_BY_PREFIX | _BY_CONTEXT).items()]


class Secret(NamedTuple):
    kind: str
    start: int
    end: int


def secrets_in(text: str) -> Iterator[Secret]:
    """By kind, not by position. Two may overlap."""
    for kind, pattern in _PATTERNS:
        for match in pattern.finditer(text):
            start = match.start()
            if kind in _BY_CONTEXT:
                if _is_secret(kind, match, text):
                    yield Secret(kind, *match.span("value"))
            elif not (start and text[start - 1].isalnum() and text[start - 2 : start] != "\\n"):
                yield Secret(kind, start, match.end())


def _is_secret(kind: str, match: re.Match[str], text: str) -> bool:
    value, start = match["value"], match.start()
    if _PLACEHOLDER.search(value):
        return False
    if kind == "a password in a URL":
        return not value.isupper()
    if match[0][:3].lower() == "key" and not _KEY_NAME.search(text[max(start - 10, 0) : start]):
        return False
    is_mixed = re.search("[0-9]", value) and re.search("[A-Za-z]", value)
    return bool(is_mixed) and not re.match(r"[a-z]+://|[~.]{0,2}/", value)
