"""Finds keys, tokens and passwords by their form. It errs towards letting prose and code pass.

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
_KEYWORDS = ("password", "passwd", "pass", "pwd", "senha", "secret", "token", "key")
# These are secrets only if their value does not look like a word or a placeholder.
_BY_CONTEXT = {
    "a password in a URL": r"://(?P<user>[^\s/:@]{0,64}+):(?P<value>[^\s/@]{3,200}+)@",
    "a bearer token": r"(?:earer|EARER) +(?P<value>[\w.~+/=-]{16,1500})",
    "a password or key": f"(?ix) (?P<word> {'|'.join(_KEYWORDS)} )"
    r""" (?: _base )? [\\"'*]{0,3} [ ]{0,8} (?: => | := | [:=] ) [*]{0,2}
        [ ]{0,8} \\? (?P<quote> ["'`]? ) (?P<value> [^\s"'`,;()\[\]\\]{8,500}+ ) (?![(\[])""",
}
_KEY_NAME = re.compile(r"(?:(?i:api|access|secret|private|auth|signing|license)[ _.-]?|[A-Z]_)$")
_PLACEHOLDER = re.compile(
    r"""(?ix) [<>{}$%*…\[] .* [>}*…\]] $ | ^[$%] | x{4} | \.\.\. | your | change.?me | placeholder
    | redacted | ^(?: pass(?:word)? | secret | senha | pwd? )$"""
)
_WORD = r"[A-Za-z]*+\d{0,5}+[a-z]*+"
_NAME_IN_CODE = re.compile(rf"{_WORD}(?:[._-]{_WORD})++|(?:[A-Z][a-z]++\d*+){{3,}}")
_VERSION = re.compile(r"[\^~<>=v]*+\d++\.\d++\.")
_PATTERNS = [(kind, re.compile(text)) for kind, text in (_BY_PREFIX | _BY_CONTEXT).items()]


class Secret(NamedTuple):
    """A span of text that looks like a key, a token or a password."""

    kind: str
    start: int
    end: int


def secrets_in(text: str) -> Iterator[Secret]:
    """Gives the secrets kind by kind, not in the text's order. Two may overlap."""
    folded = text.casefold()
    for kind, pattern in _PATTERNS:
        # Ignoring case makes this pattern the slowest by far, and most texts have no such word.
        if kind == "a password or key" and not any(word in folded for word in _KEYWORDS):
            continue
        for match in pattern.finditer(text):
            start = match.start()
            if kind in _BY_CONTEXT:
                if _is_secret(kind, match, text):
                    yield Secret(kind, *match.span("value"))
            elif not (start and text[start - 1].isalnum() and text[start - 2 : start - 1] != "\\"):
                yield Secret(kind, start, match.end())


def _is_secret(kind: str, match: re.Match[str], text: str) -> bool:
    value, start = match["value"], match.start()
    if _PLACEHOLDER.search(value):
        return False
    if kind == "a password in a URL":
        return value != match["user"] and not re.fullmatch("[A-Z_]+", value)
    if kind == "a password or key":
        before, word = text[max(start - 10, 0) : start], match["word"].lower()
        is_another_word = word == "pass" and before[-1:].isalpha()
        if is_another_word or (word == "key" and not _KEY_NAME.search(before)):
            return False
        if _VERSION.match(value) or (not match["quote"] and _NAME_IN_CODE.fullmatch(value)):
            return False
    is_mixed = re.search("[0-9]", value) and re.search("[A-Za-z]", value)
    return bool(is_mixed) and not re.match(r"[a-z]+://|[~.]{0,2}/", value)
