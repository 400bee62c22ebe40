"""Entity tags. One names a document and its version, since another document may take the name."""

import re
from typing import NamedTuple

from kbfs import checks
from kbfs.rest.problems import Failure

# A proxy that compresses an answer marks its tag as weak. It still names the same version.
_TAG = re.compile(rf'(?:W/)?"{checks.KEY_ID}\.([1-9][0-9]{{0,8}})(?:\.([0-9a-f]{{32}}))?"')


class Tag(NamedTuple):
    """One version of one document."""

    id: str
    version: int
    digest: str | None = None  # tells apart the texts of a draft, which share a version

    def __str__(self) -> str:
        digest = f".{self.digest}" if self.digest else ""
        return f'"{self.id}.{self.version}{digest}"'


def tags_in(header: str) -> list[Tag]:
    return [Tag(id, int(version), digest or None) for id, version, digest in _TAG.findall(header)]


def required_by(if_match: str) -> Tag:
    """The version that a change was made from."""
    if "," in if_match:
        raise Failure(400, "A change is made from one version; give one ETag in If-Match.")
    if not _TAG.fullmatch(if_match):
        raise Failure(412, "If-Match has no ETag of kbfs; send one as it came, with its quotes.")
    return tags_in(if_match)[0]
