"""Errors as HTTP has them: a status, and problem details as in RFC 9457."""

import errno
from http import HTTPStatus

from pydantic import BaseModel, Field
from starlette.responses import Response

import kbfs
from kbfs.model import errors
from kbfs.model.errors import KbfsError, Remedy

MEDIA_TYPE = "application/problem+json"

_BY_CLASS: dict[type[KbfsError], int] = {
    errors.Invalid: 400,
    errors.Denied: 403,
    errors.Unknown: 404,
    errors.Changed: 409,
    errors.Held: 409,
    errors.Refused: 409,
    errors.TooLarge: 413,
    errors.Blocked: 422,
    errors.Unavailable: 503,
    errors.OverQuota: 507,
}
_BY_ERRNO = {errno.ENOENT: 404, errno.EROFS: 403, errno.EACCES: 403} | dict.fromkeys(
    (errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENOTEMPTY), 409
)
_HEADERS = {401: {"www-authenticate": "Bearer"}} | {
    status: {"retry-after": "1"} for status in (429, 503)
}
# The next steps that a caller of this API can take. An error with another gives its cause alone.
_REMEDIES = {
    Remedy.CREATE_AGENT: "link it to a base first",
    Remedy.EXPECT: 'look at it, then send "expect": {version}',
    Remedy.EXPECT_OR_FORCE: "read it, then send its ETag in If-Match",
    Remedy.FIXED: "mend it, or add fixed=true",
    Remedy.FORCE: 'send "force": true, or choose another name',
    Remedy.FORCE_APPROVAL: 'send "force": true if that is meant',
    Remedy.LINK: "link it to one",
    Remedy.MEND_CLASH: 'mend the marked text, PUT it, and resolve with "keep": "stored"',
    Remedy.PERL: "add perl=true for Perl's syntax, or fixed=true",
    Remedy.RAISE_MAX_SIZE: "raise the base's max_size",
    Remedy.RAISE_QUOTA: "the store's owner can raise the base's quota, or erase history",
    Remedy.RAISE_RUN_QUOTA: "go on in a new run, or have its owner raise the base's run_quota",
    Remedy.RAISE_TIMEOUT: "simplify the pattern",
    Remedy.READ_REFUSED: 'read them, and send "force": true to use them',
    Remedy.RECURSE: "add recursive=true to delete all that is in it",
    Remedy.SHOW_PROPOSAL: "get the proposal again",
}


class Problem(BaseModel):
    """Why a request failed."""

    title: str
    status: int
    detail: str = Field(description="The cause and the next step, for a person.")
    code: str | None = Field(None, description="The class of kbfs's error, such as `Refused`.")
    conflict: int | None = Field(None, description="The conflict that keeps the refused bytes.")
    version: int | None = Field(None, description="The stored version, or 0 if there is none.")
    text: str | None = Field(None, description="Of a `Clash`: both sides between markers.")
    rule: str | None = Field(None, description="Of `Blocked`: the rule that refuses it.")
    line: int | None = Field(None, description="Of `Blocked`: the line that breaks it.")


class Failure(Exception):
    """A request that fails, with the answer to send."""

    def __init__(self, status: int, detail: str, **facts: object) -> None:
        title, detail = HTTPStatus(status).phrase, detail.encode(errors="replace").decode()
        self.problem = Problem.model_validate(
            {"title": title, "status": status, "detail": detail} | facts
        )

    @classmethod
    def of(cls, error: KbfsError, status: int | None = None) -> "Failure":
        """The answer to one of kbfs's errors, with its usual status unless another is given."""
        detail = error.cause
        if error.remedy in _REMEDIES:
            step = _REMEDIES[error.remedy].format(**error.details)
            detail = f"{detail.removesuffix('.')}; {step}."
        facts = {name: vars(error).get(name) for name in ("conflict", "version", "rule", "line")}
        if isinstance(error, errors.Clash):
            facts["text"] = error.text.decode(errors="backslashreplace")
        public = next(kind for kind in type(error).__mro__ if hasattr(kbfs, kind.__name__))
        return cls(status or _status_of(error), detail, code=public.__name__, **facts)

    def response(self) -> Response:
        body, status = self.problem.model_dump_json(exclude_none=True), self.problem.status
        return Response(body, status, _HEADERS.get(status), MEDIA_TYPE)


def _status_of(error: KbfsError) -> int:
    for kind, status in _BY_CLASS.items():
        if isinstance(error, kind):
            return status
    if isinstance(error, errors.Errno):
        return _BY_ERRNO.get(error.errno, 400)
    return 400 if error.remedy is Remedy.RAISE_TIMEOUT else 500
