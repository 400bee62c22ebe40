"""One database as a released kbfs and the current one each drive it."""

import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

from tests.support import KBFS, Store, as_bytes

PROBES = Path(__file__).with_name("probes")


class Side(Store):
    """A store that is reached by one kbfs, which is the current one unless `installed` is given.

    On a released side, use only `cli`, `json`, `mount`, `export`, `sql` and the methods here. The
    others call the checkout's code in this process.
    """

    def __init__(self, url, folder, installed=None):
        super().__init__(url, folder)
        self.installed = installed
        self.command = installed.command if installed else KBFS
        self.python = installed.python if installed else sys.executable
        self.env["PATH"] = f"{Path(self.command).parent}:{self.env['PATH']}"
        if installed:
            self.env.pop("PYTHONPATH", None)

    def cli(self, *args, stdin=b"", code=0, env=None):
        done = subprocess.run(
            [self.command, *args],
            input=as_bytes(stdin),
            capture_output=True,
            check=False,
            env=self.env | (env or {}),
            cwd=self.folder,
        )
        done.out, done.err = (x.decode(errors="replace") for x in (done.stdout, done.stderr))
        assert "Traceback" not in done.err, (args, done.err)
        assert code is None or done.returncode == code, (args, done.err)
        return done

    @contextlib.contextmanager
    def started(self, *args):
        """Runs a command in the background, and kills it if it outlasts the block."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([self.command, *args], env=self.env, text=True, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    def probe(self, name, *args):
        """Runs a script of `probes/` with this side's kbfs, and gives the JSON that it prints."""
        command = [self.python, "-P", PROBES / f"{name}.py", *args]
        return json.loads(subprocess.check_output(command, env=self.env, cwd=self.folder))

    def source(self, name, files):
        """Makes a folder of these files."""
        for path, data in files.items():
            (file := self.folder / name / path).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(as_bytes(data))
        return self.folder / name

    def end(self, mount, code=0):
        return self.json("unmount", mount.root, code=code)

    def logged_in(self, credential):
        """Gives the environment in which a credential of the scene reaches this copy of it."""
        url = urlsplit(credential)
        path = urlsplit(self.url).path
        return {"KBFS_DATABASE_URL": f"{url.scheme}://{url.netloc}{path}?{url.query}"}

    def format(self):
        return self.sql("select max(version) from kbfs.migrations")[0][0]

    def upgrade(self):
        before = self.format()
        self.cli("base", "list")
        assert self.format() > before

    def dump(self, *flags):
        """Gives a dump, without the names and keys that are made at random."""
        text = subprocess.check_output(["pg_dump", "-n", "kbfs*", *flags, self.url], text=True)
        text = re.sub(r"kbfs_agent_[0-9a-f]+", "AGENT", text)
        return re.sub(r"(?m)^\\(un)?restrict .*", "", text).splitlines()


@contextlib.contextmanager
def both_sides(cluster, folder, scene):
    """Gives the released and the current side of a copy of the scene, which share one KBFS_HOME.
    Their mounts are ended, and the current `kbfs check` must pass, when the block is over."""
    name = cluster.new_database(scene.template)
    folder.mkdir(exist_ok=True)
    url = cluster.url_of(name)
    old, new = Side(url, folder, scene.installed), Side(url, folder)
    with contextlib.ExitStack() as stack:
        for side in (new, old):
            stack.callback(side.database.close)
            stack.callback(side.close)
        yield old, new
    assert new.json("check") == {"ok": True, "problems": []}
    cluster.admin(f"drop database {name} with (force)")
