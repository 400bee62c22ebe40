"""Reads a pattern for grep, and refuses one that grep would quietly take for something else."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from kbfs.model.errors import Invalid, Remedy

# The syntaxes of `grep -F`, of `grep -E`, and of `grep -P` with ripgrep's spellings.
Syntax = Literal["fixed", "extended", "perl"]

_EXTENDED = re.compile(
    r"""(?P<repeat> [*+?] | \{[0-9]*,?[0-9]*\} )
      | (?P<class>  \[ \^?+ \]?+ (?: \[:[a-z]+:\] | \[(?![:.=]) | [^][] )*+ \] | [.^$] )
      | (?P<plain>  \\[][.^$*+?{}()|\\] | [^\\[{()|] )
      | (?P<escape> \\. )
      | (?P<open> \( ) | (?P<close> \) ) | (?P<or> \| )
      | (?P<other>  . )""",
    re.VERBOSE | re.DOTALL,
)
_CODE = r"\\(?:[xuU]\{[0-9a-fA-F]{1,6}\}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})"
_PERL = re.compile(
    r"""(?P<repeat> [*+?] | \{[ ]* (?: [0-9]+ [ ]* (?:,[ ]*[0-9]*)? | ,[ ]*[0-9]+ ) [ ]*\} )
      | (?P<class>  \[ \^?+ \]?+ (?: \[:\^?[a-z]+:\] | \\. | [^]\\] )*+ \] | [.^$] )
      | (?P<code>   """
    + _CODE
    + r""" | \\[fnrtv] )
      | (?P<escape> \\b\{[a-z-]+\} | \\[pP](?:\{[^}]*\}|.) | \\[dDwWsShbBAzZK<>] )
      | (?P<plain>  \\[^a-zA-Z0-9] | [^\\[()|] )
      | (?P<flags>  \(\?[a-zA-Z^-]*\) )
      | (?P<open>   \(\?[a-zA-Z^-]*: | \( (?! \* | \?[#C] ) ) | (?P<close> \) ) | (?P<or> \| )
      | (?P<other>  \\Q.*?(?:\\E|\Z) | \\?. )""",
    re.VERBOSE | re.DOTALL,
)
_LINE_BREAK = re.compile(r"\\R|\[(?:\\r)?\\n(?:\\r)?\]")
_CONTROLS = {"f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_RIPGREP = {
    r"\<": r"(?<!\w)(?=\w)",
    r"\>": r"(?<=\w)(?!\w)",
    r"\b{start}": r"(?<!\w)(?=\w)",
    r"\b{end}": r"(?<=\w)(?!\w)",
    r"\b{start-half}": r"(?<!\w)",
    r"\b{end-half}": r"(?!\w)",
}
# To ripgrep these are ASCII, also where `\w` is not.
_NAMED_SETS = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t-\r",
    "upper": "A-Z",
    "word": "0-9A-Z_a-z",
}


class BadPattern(Invalid):
    """grep cannot use the pattern."""

    exit_code = 2


class Token(NamedTuple):
    """A piece of a pattern. The kind "other" is not understood, and may change what follows it."""

    kind: str
    text: str  # as it is written
    character: str = ""  # that it stands for, if its kind is "plain"


def syntax_of(*, fixed: bool, perl: bool) -> Syntax:
    return "fixed" if fixed else "perl" if perl else "extended"


def tokens(line: str, syntax: Syntax) -> Iterator[Token]:
    if syntax == "fixed":
        yield from (Token("plain", character, character) for character in line)
        return
    for found in (_PERL if syntax == "perl" else _EXTENDED).finditer(line):
        kind, text = found.lastgroup or "", found[0]
        if kind == "code":
            yield Token("plain", text, _CONTROLS.get(text[1]) or _coded(text))
        else:
            yield Token(kind, text, text[-1] * (kind == "plain"))


def flags_of(token: Token) -> str:
    """The letters of `(?i)` or `(?i:`, with any that it switches off."""
    return token.text[2:-1] if token.kind in ("flags", "open") else ""


def asks_for_returns(pattern: str, syntax: Syntax) -> bool:
    """Whether it looks for a carriage return, which a text as it is shown would lack."""
    for token in tokens(pattern, syntax):
        is_set = token.kind == "class" and not token.text.startswith("[^")
        escapes = re.findall(r"\\.", token.text) if syntax == "perl" else []
        if token.character == "\r" or (is_set and ("\r" in token.text or r"\r" in escapes)):
            return True
    return False


def check_extended(pattern: str, *, only_matching: bool) -> None:
    """Refuses syntax that `grep -E` would misread with at most a warning, such as `\\d`."""
    for line in pattern.split("\n"):
        before, rest = Token("or", ""), line
        for token in tokens(line, "extended"):
            rest = rest[len(token.text) :]
            if foreign := _foreign(before, token, rest, only_matching):
                raise BadPattern(f"grep -E has no {foreign}.").advising(Remedy.PERL)
            if token.text in ("*", "+", "?") and (
                before.kind in ("or", "open") or before[1] == "^"
            ):
                raise unusable(f"its {token.text} has nothing to repeat")
            before = token


def _foreign(before: Token, token: Token, rest: str, only_matching: bool) -> str | None:
    """The syntax of Perl's that this token is, or ends."""
    if token.kind == "escape" and re.fullmatch(r"\\[^\W1-9_wWsSbB]", token.text):
        return token.text
    if token.text == r"\b" and re.match(r"\{[a-z]", rest):
        return r"\b{…}"
    if token.kind == "class":
        # A hyphen at the end makes no range, with a backslash or without.
        for escape in re.findall(r"\\.", token.text.removesuffix("\\-]")):
            closes_early = escape == r"\]" and re.match(r"[^[]*(?<!\\)\]", rest)
            if escape[1] in "dDwWsSpPfnrtvxu-" or closes_early:
                return f"{escape} inside brackets"
    if token.text == "?" and before.kind == "open":
        return "(?…)"
    # Read as "perhaps any number", a lazy star still takes the same lines.
    if token.text == "?" and before.kind == "repeat" and (only_matching or before.text not in "*?"):
        return f"lazy {before.text}?"
    return None


def as_pcre(pattern: str, *, words: bool, whole_lines: bool) -> str:
    """Translates lines of patterns into the single one that `grep -P` takes. -w and -x are written
    into it, since grep would put them before the `(*UCP)` that makes words know Unicode letters."""
    lines = [_line_as_pcre(line) for line in pattern.split("\n")]
    text = lines[0] if len(lines) == 1 else f"(?|{'|'.join(f'(?:{line})' for line in lines)})"
    if whole_lines:
        text = f"^(?:{text})$"
    elif words:
        text = rf"(?<!\w)(?:{text})(?!\w)"
    return f"(*UCP){text}"


def _line_as_pcre(line: str) -> str:
    written, may_be_nested = [], False
    for token in tokens(line, "perl"):
        text = token.text
        if token.character in ("\n", "\0") or _LINE_BREAK.fullmatch(text):
            raise unusable(f"it matches within one line, and no line has {text}")
        if "R" in flags_of(token) or (text.startswith(r"\b{") and text not in _RIPGREP):
            raise unusable(f"it has no {text}")
        if token.kind == "class":
            bare = re.sub(r"\\.|\[:\^?[a-z]+:\]", "x", text[1:-1])
            if re.search(r"&&|~~|.--.", bare):
                raise unusable("it has no &&, -- or ~~ inside brackets")
            may_be_nested |= "[" in bare
            text = re.sub(rf"({_CODE})|\\.|(?<=.)\[:([a-z]+):\]", _member_as_pcre, text)
        elif text == "]" and may_be_nested:
            raise unusable("it has no brackets inside brackets")
        elif token.kind == "repeat":
            text = text.replace(" ", "").replace("{,", "{0,")
        elif token.kind == "plain" and text[-1] != token.character:
            text = _spelt(token.character)
        elif (flags := flags_of(token)) and "u" in flags.partition("-")[0]:  # it is always on
            text = text.replace("u", "", 1)
        written.append(_RIPGREP.get(text, text))
    return "".join(written)


def _member_as_pcre(found: re.Match[str]) -> str:
    return _spelt(_coded(found[1])) if found[1] else _NAMED_SETS.get(found[2], found[0])


def _coded(escape: str) -> str:
    number = int(escape[2:].strip("{}"), 16)
    if number > 0x10FFFF or 0xD800 <= number <= 0xDFFF:
        raise unusable(f"{escape} is no character")
    return chr(number)


def _spelt(character: str) -> str:
    return rf"\x{{{ord(character):x}}}"


def unusable(reason: str) -> BadPattern:
    return BadPattern(f"grep cannot use the pattern ({reason}).").advising(Remedy.FIXED)
