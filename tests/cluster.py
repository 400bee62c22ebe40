import base64
import contextlib
import hashlib
import hmac
import itertools
from urllib.parse import urlsplit

from kbfs.store.opening import open_store
from kbfs.store.postgres.backend import Postgres
from kbfs.store.postgres.pool import Pool
from kbfs.store.postgres.private import PrivateServer
from tests.support import Store, call

_numbers = itertools.count()

# A change to one of these outlasts the emptying of the tables.
_CATALOGS = (
    *("pg_authid", "pg_class", "pg_constraint", "pg_database", "pg_db_role_setting"),
    *("pg_namespace", "pg_proc", "pg_statistic", "pg_trigger"),
)
_END_OTHER_SESSIONS = """
    select pg_terminate_backend(pid) from pg_stat_activity
    where datname = current_database() and application_name <> 'observer'"""
_RESTART_SEQUENCES = "select setval(seqrelid, seqstart, false) from pg_sequence"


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

    def __init__(self, home, *, reuses_databases=False):
        """One that reuses its databases keeps a connection, and must be closed."""
        self._reuses_databases = reuses_databases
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
        self._spare = None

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
    def store(self, folder, *, new=False):
        """An empty store. Its database may be kept for the next test, if emptying it is enough.
        `new` asks for a database that no test has used."""
        if new and self._spare:
            self._spare.drop()
            self._spare = None
        scratch, self._spare = self._spare or _Scratch(self), None
        store = Store(scratch.url, folder, scratch.database)
        try:
            try:
                yield store
            finally:
                store.close()
            assert call(store.database.check) == []
            if self._reuses_databases and scratch.empty():
                self._spare = scratch
        finally:
            if self._spare is not scratch:
                scratch.drop()

    def close(self):
        if self._spare:
            call(_close, self._spare.database)
        self.server.stop("immediate")


class _Scratch:
    """A database that serves one test after another, with the connection that they observe it by.

    Copying a database, and compiling its functions for a new connection, take longer than most
    tests do.
    """

    def __init__(self, cluster):
        self._cluster = cluster
        self._name = cluster.new_database()
        self.url = cluster.url_of(self._name)
        self.database = Postgres(f"{self.url}&application_name=observer")
        tables = self._values(
            "select 'kbfs.' || tablename from pg_tables where schemaname = 'kbfs'"
        )
        filled = self._with_rows(tables)
        self._data = [table for table in tables if table not in filled]
        # Any change to a row gives it a new xmin.
        parts = (f"select sum(xmin::text::bigint) from {each}" for each in (*_CATALOGS, *filled))
        self._fingerprint = " union all ".join(parts)
        self._expected = self._values(self._fingerprint)

    def empty(self):
        """Makes it as new, and says whether it could: a test may have changed more than data."""
        if self._values(self._fingerprint) != self._expected:
            return False
        self._values(_END_OTHER_SESSIONS)
        if used := self._with_rows(self._data):
            self._values(f"truncate {', '.join(used)} cascade")
        self._values(_RESTART_SEQUENCES)
        self._values("select pg_stat_reset()")  # or the changes of many tests wake autovacuum
        self._expected = self._values(self._fingerprint)
        return True

    def drop(self):
        call(_close, self.database)
        self._cluster.admin(f"drop database {self._name} with (force)")

    def _with_rows(self, tables):
        return self._values(
            " union all ".join(f"select '{t}' where exists (select from {t})" for t in tables)
        )

    def _values(self, query):
        return [row[0] for row in call(self.database.pool.rows, query)]
