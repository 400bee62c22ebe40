"""The agent `ann`, with its credential in psql."""

import itertools
import json
import shutil
import subprocess

from kbfs.model.schema import FORMAT
from kbfs.store.postgres.private import find_binaries

# Debian's `psql` on PATH is a Perl script that takes longer to start than most queries take.
PSQL = shutil.which("psql", path=find_binaries()) or "psql"
_numbers = itertools.count(1)


class Agent:
    def __init__(self, store, **details):
        self.url = store.json("agent", "credential", "ann")["url"]
        self.env = {"KBFS_DATABASE_URL": self.url}
        self.bases = dict(store.sql("select name, id from kbfs.bases"))
        self.run = f"{next(_numbers):016x}"
        details = json.dumps({"mode": "mount", "lease": 600, "client": FORMAT} | details)
        self.sql(f"select kbfs_api.start_run('{self.run}', 'ann', null, '{details}')")

    def sql(self, query, ok=True):
        done = subprocess.run([PSQL, self.url, "-XAtc", query], capture_output=True, check=False)
        assert (done.returncode == 0) == ok, (query, done.stdout, done.stderr)
        return (done.stdout if ok else done.stderr).decode().strip()

    def commit(self, base, ok, run=None, **change):
        text = json.dumps(change | {"sequence": next(_numbers), "after": 0})
        return self.sql(
            f"select kbfs_api.commit('{run or self.run}', {self.bases[base]}, '{text}', 'x')", ok
        )
