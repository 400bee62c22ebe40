"""A test's store behind PgBouncer in transaction mode."""

import contextlib
import socket
from urllib.parse import parse_qs, urlsplit

from tests.support import wait_for
from tools.bench.pooler import pooler


@contextlib.contextmanager
def url_by(way, cluster, store, pool_size=4):
    """The store's URL, "direct" or "pooled"."""
    if way == "direct":
        yield store.url
        return
    with pooler(cluster.server, cluster.url, pool_size=pool_size) as url:
        place = parse_qs(urlsplit(url).query)
        # The socket's file is there a moment before anything listens.
        with socket.socket(socket.AF_UNIX) as probe:
            path = f"{place['host'][0]}/.s.PGSQL.{place['port'][0]}"
            wait_for(lambda: probe.connect_ex(path) == 0)
        yield url.replace("/postgres?", f"{urlsplit(store.url).path}?")
