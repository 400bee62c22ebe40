"""What `kbfs serve` offers beside the page, to callers with tokens.

These addresses take no cookie, and no browser sends a token by itself. So they need none of the
page's guards against other sites.
"""

from starlette.types import ASGIApp

from kbfs import rest
from kbfs.rest.app import api
from kbfs.rest.gate import Gate
from kbfs.server.app import PREFIX, StoreApp
from kbfs.server.callers import Callers
from kbfs.server.meter import Meter
from kbfs.server.oauth import discovery


class Services:
    """The applications, each under the start of its addresses."""

    def __init__(self, callers: Callers) -> None:
        terms = callers.provider.terms if callers.provider else None
        meter = Meter()
        self.registry = meter.registry
        self._apps: dict[str, ASGIApp] = {
            PREFIX: StoreApp(callers, meter),
            f"{rest.PREFIX}/": discovery.challenging(Gate(api, callers, meter), terms),
            discovery.PREFIX: discovery.well_known(terms),
        }

    def at(self, path: str) -> ASGIApp | None:
        found = (app for start, app in self._apps.items() if f"{path}/".startswith(start))
        return next(found, None)
