"""Masks phone numbers, emails, absolute paths and secrets. Each pattern starts at a word's edge
and gives nothing back, or is bounded, so the time is linear."""

import functools
import re
from collections.abc import Iterator

from kbfs.distill import inline
from kbfs.text.secrets import secrets_in

Span = tuple[int, int, str]

_EMAIL = re.compile(r"(?<![\w.+%'-])[\w.+%'-]++@(?:[\w-]++\.(?=\w))++[^\W\d_]{2,}+")
_SCALED_IMAGE = re.compile(r"@\dx\.\w+$")

_ROOT = r"""(?: file:/{1,3} | [A-Za-z]:[\\/] | \\\\(?=\w) | ~[A-Za-z]?[\w.-]{0,32}+(?<![\d.])[\\/]
    | (?:\$HOME|\$\{HOME\}|%[A-Z]{4,16}%)[\\/] | (?<![@<*}\])])/(?=[\w.]) )"""
_NAME = r"""[^\s\\/"'`<>|,;()\[\]]"""
_PATH = re.compile(
    rf"""(?<=(?P<quote>["'`])) {_ROOT} [^"'`]{{1,300}}+ (?=(?P=quote))
    | (?: (?<![\w.~/\\%+\#-]) | (?<=[ `]-[A-Za-z]) ) {_ROOT}
      (?: {_NAME}++ | \\[ ] | [\\/]
        # A folder's name may have spaces: Program Files (x86), Área de Trabalho.
        | (?: [ ] (?: (?:d[aeo]s?[ ]|-[ ])? [A-ZÀ-Ý] {_NAME}{{0,40}}+ (?<!:) | \(x86\) ) ){{1,3}}+
          (?: (?=[\\/]) | (?<=\.\w{{3}}) | (?<=\.\w{{4}}) )
      )*+""",
    re.VERBOSE,
)
# These begin with a slash, but are a site's routes or a tool's commands.
_ROUTE = re.compile(r"/(?:api|v\d+)/|/(?!(?:etc|home|root|tmp|usr|var|opt|mnt|srv)\b)[\w-]+/?$")
_METHOD = re.compile(r"\b(?:GET|POST|PUT|PATCH|DELETE) [`\"']?$")

_PHONE = re.compile(r"(?<![\w.+])\(?\+ ?\d(?:[ ().\-\u2010-\u2015]{0,3}+\d){6,18}+")
_LOCAL_PHONE = re.compile(
    r"(?<![\w.-])(?:\(\d{2,3}\) ?(?:9 )?\d{3,5}[ -]|\d{3}-\d{3}-)\d{4}(?![\w-])"
)
_DIGITS = re.compile(r"\d+")

# A note is prose, where a key has no `=` before it, and a false alarm costs only a word.
_NAMED = re.compile(
    r"""(?ix) \b _?
    (?: (?P<password> password | passphrase | senha ) | token | key | secret | chave ) ["'`_]?
    (?: (?(password) (?: [ ] (?:for|of|d[aeo]s?) (?: [ ] [\w.-]{1,40} ){1,4}? )?
            (?: :? (?: [ ] (?:was|foi) )?
                [ ] (?: changed? | (?:re)?set | rotated? | updated? | alterar | trocar | mudar
                    | alterada | trocada | alterei | troquei | mudei ) )? )
        (?: [ ] (?:is|was|to|as|now|para|era|é|→|[-=]>) | : ) )? :? [ ] ["'`]?
    (?= \S{0,60} \d ) (?P<value> (?(password) [^\s"'`]{6,}+ | [\w+/=-]{16,}+ ) )"""
)
_ASSIGNED = re.compile(
    r"""(?ix) (?: (?: passw(?:or)?d | _pass | \bpwd | senha ) =
    | (?<!\S) (?:-u|--user) [ ] [\w.-]{1,64}+ : )
    ["']? (?P<value> (?![$/]) [^\s"'`]{3,}+ )"""
)
# In a line that speaks of a password, it may be any word that is introduced as a value.
_PASSWORD = re.compile(r"(?i)passw(?:or)?d|passphrase|(?<![^\W_])senhas?\b")
_LONG_WORD = re.compile(
    r"""(?x) (?P<before> \b (?:to|from|is|was|now|para|por|de|é|era) [ ] | [:=→>] [ ] | = )?
    ["'`(\[]{0,2}+ (?P<value> [^\s"'`:=]{8,}+ ) (?P<after> ["'`]? [ ] (?:as|como) [ ] )?"""
)
# Such as src/v2/auth, Form2.tsx, CVE-2026-1234, 100000ms and passwd(5) without its last bracket.
_NAME_OR_AMOUNT = re.compile(
    r"(?=.*?[./_-])(?:[a-z\d./_-]++|[A-Z\d./_-]++)|.*\.[a-z]{1,4}|\d{1,6}+[A-Za-z]{1,3}"
    r"|\w++\(\d?"
)
# With no such introduction, it must have a sign, or both cases and a digit before a letter.
_PLAINLY_A_PASSWORD = re.compile(
    r"(?=.*?[a-z])(?:[^\W_]++[!@$%&*]|(?=.*?[A-Z])(?=.*?\d[a-z]))[^./_-]*+"
)
_ALGORITHM = re.compile(
    r"(?i)(?:argon2|pbkdf2|sha-?\d|aes-?\d|rsa-?\d|ed25519|base64)[a-z\d-]{0,14}$"
)
_LONG_RUN = re.compile(r"(?<![\w+/=-])[\w+/=-]{32,}+")
_CHANGE_OF_KIND = re.compile(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])")
_ENCODED_WORD = re.compile(r"(?<!\S)(?=[^\s%&\\]*+[%&\\])\S++")


def redact(text: str, *, after: str = "") -> str:
    """`after` stood before the text and is not shown, but may be what marks a secret in it."""
    text, done = after + text, len(after)
    parts: list[str] = []
    for start, end, kind in sorted([*_spans(text), *_encoded(text)], key=lambda s: (s[0], -s[1])):
        if start >= done or (not parts and end > done):
            parts += [text[done:start], f"[{kind}]"]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def _spans(text: str) -> Iterator[Span]:
    yield from _secrets(text)
    if "@" in text:
        for match in _EMAIL.finditer(text):
            if not _SCALED_IMAGE.search(match[0]) and not match[0].startswith("git@"):
                yield match.start() + match[0].startswith("'"), match.end(), "email"
    if "/" in text or "\\" in text:
        yield from _paths(text)
    for match in _PHONE.finditer(text):
        if length := _phone_length(match[0]):
            yield match.start() + _is_aside(match[0]), match.start() + length, "phone"
    yield from ((*match.span(), "phone") for match in _LOCAL_PHONE.finditer(text))


def _is_aside(number: str) -> bool:
    """Whether its bracket is the sentence's, and not that of (+351)."""
    return number.count("(") > number.count(")") and number.startswith("(")


def _encoded(text: str) -> Iterator[Span]:
    """A word goes whole if decoding it shows more than was found in it as it is."""
    for match in _ENCODED_WORD.finditer(text):
        if (shown := inline.decoded(match[0])) != match[0]:
            hidden = [kind for _, _, kind in _spans(shown)]
            if hidden:
                yield match.start(), match.start() + len(match[0].rstrip(".,;)`")), hidden[0]


def _secrets(text: str) -> Iterator[Span]:
    for secret in secrets_in(text):
        is_header = secret.kind == "a private key"  # the key itself follows
        yield secret.start, len(text) if is_header else secret.end, "secret"
    for match in _NAMED.finditer(text):
        value = match["value"].rstrip(".,;)")
        if _may_be_secret(value):
            yield match.start("value"), match.start("value") + len(value), "secret"
    yield from ((*match.span("value"), "secret") for match in _ASSIGNED.finditer(text))
    if _PASSWORD.search(text):
        yield from _passwords(text)
    for match in _LONG_RUN.finditer(text):
        run = match[0]
        is_mixed = run != run.lower() and run != run.upper()  # which a hash or a UUID is not
        if is_mixed and len(_CHANGE_OF_KIND.findall(run)) * 4 > len(run):
            yield *match.span(), "secret"


def _passwords(text: str) -> Iterator[Span]:
    for match in _LONG_WORD.finditer(text):
        word = match["value"].rstrip(".,;)]")
        is_a_value = (match["before"] or match["after"]) and not _NAME_OR_AMOUNT.fullmatch(word)
        if _may_be_secret(word) and (is_a_value or _PLAINLY_A_PASSWORD.fullmatch(word)):
            yield match.start("value"), match.start("value") + len(word), "secret"


def _may_be_secret(word: str) -> bool:
    is_mixed = re.search(r"\d", word) and re.search("[A-Za-z]", word)
    return bool(is_mixed) and not _ALGORITHM.match(word)


def _paths(text: str) -> Iterator[Span]:
    for match in _PATH.finditer(text):
        start, path = match.start(), match[0].rstrip(".:!?")
        if not _ROUTE.match(path) and not _METHOD.search(text[max(start - 9, 0) : start]):
            yield start, start + len(path), "path"


@functools.lru_cache(1024)
def _phone_length(candidate: str) -> int:
    """How much of it is the number: a date or a count may follow one."""
    import phonenumbers

    possible = 0
    for group in reversed(list(_DIGITS.finditer(candidate))):
        digits = "".join(_DIGITS.findall(candidate[: group.end()]))
        if len(digits) < 8:
            break
        try:
            number = phonenumbers.parse(f"+{digits}")
        except phonenumbers.NumberParseException:
            continue
        if phonenumbers.is_valid_number(number):
            return group.end()
        reason = phonenumbers.is_possible_number_with_reason(number)
        if not possible and reason == phonenumbers.ValidationResult.IS_POSSIBLE:
            possible = group.end()
    return possible
