"""The page's addresses."""

from urllib.parse import quote, urlencode

from starlette.convertors import PathConvertor, register_url_convertor


class _AnyPath(PathConvertor):
    regex = "(?s:.*)"  # a name may have a newline


register_url_convertor("names", _AnyPath())


def at(base: str, page: str = "files", path: str = "", **query: object) -> str:
    address = f"/b/{quote(base, safe='')}/{page}" + (f"/{quote(path)}" if path else "")
    return with_query(address, **query)


def with_query(address: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return f"{address}{'&' if '?' in address else '?'}{urlencode(given)}" if given else address


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def name(path: str) -> str:
    return path.rpartition("/")[2]


def trail(path: str) -> list[str]:
    """Each folder on the way, and then the path itself."""
    names = path.split("/") if path else []
    return ["/".join(names[: depth + 1]) for depth in range(len(names))]
