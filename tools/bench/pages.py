"""Each web page, on a small base and on a large one, each in a store of its own."""

import contextlib
import http.client
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import PurePath
from statistics import median
from urllib.parse import quote, urlsplit

import kbfs
from tools.bench import corpus
from tools.bench.rig import KBFS, Rig
from tools.bench.table import Row, compare, duration

_REQUESTS = 10
_WIKI_LINKS = 200
# These grow with the base, so they have no target, and are timed less often.
_SEARCHES = {
    "the box, a common word": "/b/kb/search?q=note",
    "the box, an absent word": "/b/kb/search?q=absent",
    "the box, in a base without its index": "/b/flat/search?q=note",
    "names, anywhere": "/b/kb/search?q=absent&in=all-names",
    "exact text": f"/b/kb/search?q={corpus.NEEDLE}&in=text",
}


def _scene(rig: Rig, url: str, count: int) -> dict[str, str]:
    """All that grows with a base: a folder, a run, a hold, the trash and the conflict log."""
    document = corpus.path(7)
    with kbfs.connect(url) as store:
        for base in ("kb", "flat", "gone"):
            store.create_base(base)
            store.drop_index(base)  # or the server would build it while its pages are timed
        store.import_folder("kb", rig.tree(count))
        (imported,) = store.runs()
        store.import_folder("flat", rig.tree(count, count))
        store.import_folder("gone", rig.tree(count))
        store.empty("gone")
        emptied = store.runs(last=1)[0]
        store.write(f"kb/{document}", corpus.text(7) + b"more\n", expect=1)
        with contextlib.suppress(kbfs.Refused):
            store.write(f"kb/{document}", b"first\n" + corpus.text(7), expect=1)
        names = (corpus.path(n * count // _WIKI_LINKS) for n in range(_WIKI_LINKS))
        links = "".join(f"- [[{PurePath(name).stem}]]\n" for name in names)
        store.write("kb/links.md", links.encode())
        store.build_index("kb")
        store.link("agent", "flat")
        with rig.scratch() as at, kbfs.mount("agent", at, database_url=url):
            subprocess.run("rm -r flat/*", shell=True, cwd=at, check=True)
    middle = quote(corpus.path(count // 2, count).rpartition("/")[2])
    return {
        "home": "/",
        "a base": "/b/kb/files",
        "a folder of folders": "/b/kb/files/docs/000",
        "a folder of all documents": "/b/flat/files/docs/000/00",
        "its middle": f"/b/flat/files/docs/000/00?after={middle}",
        "a document": f"/b/kb/files/{document}",
        "a document of 200 wiki-links": "/b/kb/files/links.md",
        "its editor": f"/b/kb/edit/{document}",
        "its history": f"/b/kb/history/{document}",
        "a download": f"/b/kb/raw/{document}",
        "deleting a folder": "/b/kb/delete/docs",
        "a common name": "/b/kb/search?q=note&in=names",
        "a rare name": "/b/kb/search?q=note-0000123&in=names",
        "an absent name": "/b/kb/search?q=absent&in=names",
        "an empty trash": "/b/kb/trash",
        "a full trash": "/b/gone/trash",
        "runs": "/runs",
        "a base's runs": "/b/kb/runs",
        "the import's run": f"/runs/{imported.id}",
        "the emptying's run": f"/runs/{emptied.id}",
        "decisions": "/decisions",
        "a conflict": "/conflicts/1",
        "a hold of all documents": "/holds/1",
        "settings": "/b/kb/settings",
        **_SEARCHES,
    }


@contextlib.contextmanager
def _served(rig: Rig, count: int) -> Iterator[dict[str, Callable[[], float]]]:
    name = f"pages_{count}_{os.getpid()}"
    rig.sql(f"create database {name}")
    url = rig.url.replace("/postgres?", f"/{name}?")
    addresses = _scene(rig, url, count)
    environment = rig.environment | {"KBFS_DATABASE_URL": url}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([KBFS, "serve", "--port=0"], env=environment, **pipes) as server:  # type: ignore[call-overload]
        link = urlsplit(server.stdout.readline().decode().strip())
        connection = http.client.HTTPConnection(link.netloc)
        connection.request("GET", f"/?{link.query}")
        with connection.getresponse() as welcome:
            cookie = {"Cookie": welcome.headers["Set-Cookie"].partition(";")[0]}

        def seconds(address: str) -> float:
            connection.close()
            start = time.perf_counter()
            connection.request("GET", address, headers=cookie)
            with connection.getresponse() as answer:
                if answer.status == 303:  # the editor's address gets its basis
                    return time.perf_counter() - start + seconds(answer.headers["Location"])
                if answer.status != 200 or b'class="missing"' in answer.read():
                    raise AssertionError(f"{address} gave {answer.status}, or a dead link")
            return time.perf_counter() - start

        try:
            yield {page: partial(seconds, address) for page, address in addresses.items()}
        finally:
            connection.close()
            server.terminate()
    rig.sql(f"drop database {name} with (force)")


def pages(rig: Rig) -> Iterator[Row]:
    few, many = 200, max(rig.scaled(20_000), 201)
    with _served(rig, few) as small, _served(rig, many) as large:
        rig.settle()
        times = {
            page: list(zip(*((small[page](), large[page]()) for _ in range(repeats)), strict=True))
            for page in small
            for repeats in [rig.repeats * (1 if page in _SEARCHES else _REQUESTS)]
        }
    scans = {page: times.pop(page) for page in _SEARCHES}
    ratios = {page: median(ours) / median(peer) for page, (peer, ours) in times.items()}
    highest = sorted(ratios, key=ratios.__getitem__)[-3:]
    for page in dict.fromkeys([*highest, "a document of 200 wiki-links"]):
        peer, ours = times[page]
        yield compare(f"Page at {many:,}: {page}", ours, {f"at {few}": peer}, 2)
    slowest = max(median(ours) for _, ours in times.values())
    middle = f"{median(ratios.values()):.2f} (median)"
    met = max(ratios.values()) <= 2
    yield Row(f"All {len(ratios)} pages", f"{duration(slowest)} at most", "", middle, "≤ 2", met)
    for page, (peer, ours) in scans.items():
        yield compare(f"Searching {many:,}: {page}", ours, {f"at {few}": peer}, None)
