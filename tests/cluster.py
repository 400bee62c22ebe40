import base64
import contextlib
import hashlib
import hmac
import itertools
from urllib.parse import urlsplit

from kbfs.store.opening import open_store
from kbfs.store.postgres.pool import Pool
from kbfs.store.postgres.private import PrivateServer
from tests.support import Store, call

_numbers = itertools.count()


def _cheap_verifier(password):
    """A SCRAM verifier with one round of hashing. The usual 4,096 slow every connection."""
    salt = b"salt"
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    server_key = hmac.digest(salted, b"Server Key", "sha256")
    parts = (base64.b64encode(each).decode() for each in (salt, stored_key, server_key))
    return "SCRAM-SHA-256$1:{}${}:{}".format(*parts)


async def _close(database):
    """Closing runs an asyncio loop, and Playwright may have one running on the test's thread."""
    database.close()


class Cluster:
    """A Postgres of the tests' own, with the schema ready in a template."""

    def __init__(self, home):
        self.server = PrivateServer(home)
        self.url = self.server.start()
        self.admin("alter system set fsync = off")  # no test cuts the power
        self.admin("select pg_reload_conf()")
        self.admin(f"alter role kbfs password '{_cheap_verifier(urlsplit(self.url).password)}'")
        # The private server's locale is C, and few others' is. This one differs from C in its case
        # and, from Postgres 15 on, in its order. Neither needs a locale to be installed.
        self._locale = "locale 'C.UTF-8'"
        self._strategy = ""
        if int(self.admin("show server_version_num")[0][0]) >= 150000:
            self._locale += " locale_provider icu icu_locale 'en-US'"
            self._strategy = "strategy file_copy"  # the quicker way while nothing is synced
        self.admin(f"create database blank template template0 {self._locale}")

        async def migrate():
            async with open_store(self.url_of("blank")):
                pass

        call(migrate)

    def admin(self, sql):
        """Runs a statement in the database `postgres`, on a new connection."""

        async def run():
            with contextlib.closing(Pool(self.url)) as pool:
                return await pool.rows(sql)

        return call(run)

    def url_of(self, name):
        return self.url.replace("/postgres?", f"/{name}?")

    def new_database(self, template="blank"):
        name = f"test{next(_numbers)}"
        locale = self._locale if template == "template0" else ""
        self.admin(f"create database {name} template {template} {locale} {self._strategy}")
        return name

    @contextlib.contextmanager
    def store(self, folder):
        name = self.new_database()
        store = Store(self.url_of(name), folder)
        try:
            try:
                yield store
            finally:
                store.close()
            assert call(store.database.check) == []
        finally:
            call(_close, store.database)
        self.admin(f"drop database {name} with (force)")
