"""Bytes for the browser to save or to show as a picture. They never run as a page."""

from collections.abc import AsyncIterable
from urllib.parse import quote

from starlette.responses import Response, StreamingResponse

from kbfs.web import urls

_PICTURES = {
    "avif": "image/avif",
    "gif": "image/gif",
    "jpeg": "image/jpeg",
    "jpg": "image/jpeg",
    "png": "image/png",
    "svg": "image/svg+xml",
    "webp": "image/webp",
}


def picture_type(path: str) -> str | None:
    return _PICTURES.get(path.rpartition(".")[2].lower()) if "." in path else None


def download(blocks: AsyncIterable[bytes], path: str) -> Response:
    headers = {
        "content-disposition": f"attachment; filename*=UTF-8''{quote(urls.name(path), safe='')}",
        "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox",
    }
    return StreamingResponse(blocks, 200, headers, picture_type(path) or "application/octet-stream")
