"""One line's Markdown, made plain and harmless. Every pattern is bounded, so the time is linear."""

import html
import re
import unicodedata
from urllib.parse import unquote

from kbfs.text.terms import normalized

ESCAPE_SEQUENCE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]{0,32}+[ -/]{0,4}+[@-~]"
    r"|\x1b[\]P^_][^\x07\x1b\n]{0,2000}+(?:\x07|\x1b\\)"
    r"|\x1b(?:[()*+][0-2AB]|[78=>])"  # `tput sgr0` prints one of these
    r"|_\x08|([^\n])\x08(?=\1)"  # underlined and bold letters, as `man` prints them
)

_INVISIBLE = ("Cc", "Cf", "Cs", "Co")
_CODE = r"(?P<code>`[^`]{1,500}+`)"
_LINK = re.compile(
    rf"{_CODE}|!?\[(?P<text>[^\[\]]{{0,500}}+)\]\((?:[^()]|\([^()]{{0,100}}+\)){{0,2000}}+\)"
)
_HTML = re.compile(
    rf"{_CODE}|<!--(?:(?!<!--|-->).)*+-->|<!--[^<>]{{0,2000}}+>"
    rf"|</?(?:a|b|i|u|em|strong|span|mark|img)(?: [^<>]{{0,2000}}+)?>"
)
_OBSIDIAN_COMMENT = re.compile(rf"{_CODE}|(?<!\S)%%(?:(?!%%).)++%%(?!\w)")
_ANY_TAG = re.compile(r"</?[A-Za-z][^<>]{0,2000}+>")
_EMPHASIS = re.compile(
    rf"{_CODE}|(?<![*/])\*\*\*?(?P<text>[^*\s/][^*]{{0,500}}+)\*\*\*?"
    r"|(?<![\w*/.])\*(?P<slanted>\w[^*]{0,500}+)(?<=[\w:])\*(?!\w)"
)
_UNDERSCORED = re.compile(r"^(__?)([^_]{1,200}+)\1(?![\w.])")
_BOLD_LEAD_IN = re.compile(
    r"(\*\*|__)([^*]{1,80}?)(?::\1|\1 ?:|\1 [-\u2013\u2014]|\.\1|\1\.?(?= [A-ZÀ-Ý])) ?"
)
_BACKSLASHED = re.compile(r"\\(?=[!-/:-@\[\]-`{-~])")
_LONG_NUMBER = re.compile(r"&#\d{8}")  # html.unescape raises on thousands of digits


def visible(text: str) -> str:
    """Puts text on one line, with composed accents, and takes out whatever hides text or drives a
    terminal."""
    text = " ".join(text.split())
    if not text.isprintable():
        text = ESCAPE_SEQUENCE.sub("", text)
        text = "".join(char for at, char in enumerate(text) if _shows(char, text[at - 1]))
    return text if text.isascii() else normalized("NFC", text)


def _shows(char: str, previous: str) -> bool:
    is_in_emoji = char == "\u200d" and unicodedata.category(previous) in ("So", "Sk", "Mn")
    return is_in_emoji or unicodedata.category(char) not in _INVISIBLE


def plain(text: str) -> str:
    """Links become their text, and emphasis and comments go. Code spans stay."""
    for pattern, sign in ((_HTML, "<"), (_OBSIDIAN_COMMENT, "%%"), (_LINK, "]("), (_EMPHASIS, "*")):
        if sign in text:
            text = pattern.sub(_inner, text)
    return " ".join(_UNDERSCORED.sub(r"\2", text).split())


def _inner(match: re.Match[str]) -> str:
    return match[match.lastgroup] if match.lastgroup else ""


def split_lead_in(text: str) -> tuple[str, str]:
    """`**Parser:** fixed it` and `Parser: fixed it` have the lead-in `Parser`. Both are plain."""
    if bold := _BOLD_LEAD_IN.match(text):
        return plain(bold[2]), plain(text[bold.end() :])
    lead_in, colon, rest = plain(text).partition(": ")
    return (lead_in, rest) if colon and lead_in.count(" ") < 4 else ("", "")


def decoded(text: str) -> str:
    """What a reader makes of percent-encoding, entities and backslashes, even twice applied."""
    for _ in range(3):
        if "%" not in text and "&" not in text and "\\" not in text:
            break
        text = visible(html.unescape(_LONG_NUMBER.sub(" ", unquote(_BACKSLASHED.sub("", text)))))
    return text


def readings(text: str) -> set[str]:
    """A name counts wherever it is: in a link's address, or split by markup."""
    found = {text, plain(text)}
    found |= {_ANY_TAG.sub("", each) for each in found}
    return found | {decoded(each) for each in found}


def inert(text: str) -> str:
    """It can neither open nor close a comment, and so cannot be a marker."""
    return text.replace("<!--", "&lt;!--").replace("-->", "--&gt;")
