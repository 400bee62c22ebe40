"""The guide's commands, in its order, on a server and in a sandbox that reaches only a proxy.

Each must succeed, and print what the guide shows below it. Only `apt` is not run. The test stands
in for the reader: it gives nginx the guide's configuration, and pastes the token and the run's id.
"""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tools.chain import NAME, PROXY_HOST, PROXY_PORT, URL, Chain
from tools.cluster import wait_for

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/guide.md").read_text().replace("kb.example.org", NAME)
STEPS = re.findall(r"```sh\n# ([^\n]+)\n(.*?)```(?:\n\n```text\n(.*?)```)?", GUIDE, re.DOTALL)
# Where the reader finds what they are to paste: its first match in all that was printed.
PASTED = {"PASTE_THE_TOKEN": r"\b(kbfs_\w{12}_\w+)", "PASTE_THE_ID": r"`kbfs undo (\w+)`"}
NGINX = """
daemon off;
user root;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path bodies;
    proxy_temp_path answers;
    %s
}
"""

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(os.geteuid() != 0, reason="only root can make these namespaces"),
]


class Terminal:
    """A user's shell on one host, which keeps its variables from one block to the next."""

    def __init__(self, host, home, variables):
        home.mkdir()
        (home / "variables").touch()
        self.host, self.home = host, home
        self.env = variables | {"HOME": str(home), "PATH": os.defpath, "LC_ALL": "C.UTF-8"}

    def type(self, commands):
        script = f"cd; . ~/variables\n{commands}\nexport -p > ~/variables"
        return _run([*self.host.prefix, "bash", "-eo", "pipefail", "-c", script], env=self.env)

    def install(self, commands):
        """Neither host reaches a package index, so pip runs outside, with the user's settings."""
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        script = commands.replace("~", str(self.home))
        return _run(["bash", "-ec", script], cwd=ROOT, env=os.environ | {"PATH": path})


def _run(command, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, text=True, check=False, **pipes, **options)
    assert done.returncode == 0, f"{command[-1]}\n{done.stdout}"
    return done.stdout


def shows(printed, shown):
    """Whether the shown lines were printed, in that order. The width of a column may differ."""
    lines = (" ".join(line.split()) for line in printed.splitlines())
    for wanted in shown.splitlines():
        pattern = ".*".join(map(re.escape, " ".join(wanted.split()).split("…")))
        if not any(re.fullmatch(pattern, line) for line in lines):
            return False
    return True


@pytest.fixture
def chain(tmp_path, private_home):
    """The proxies, with the guide's nginx. The guide itself starts Postgres and the server."""
    site = re.search(r"```nginx\n(.*?)```", GUIDE, re.DOTALL)[1].replace("/etc/ssl/kb.", "server.")
    private_home.mkdir()  # which the sandbox then cannot see, so it has no password
    with contextlib.ExitStack() as stack:
        chain = Chain(tmp_path, f"postgresql:///?host={private_home}", stack)
        chain.start_proxies(NGINX % site)
        yield chain


@pytest.fixture
def sandbox(chain):
    way_out = {name: chain.environment("")[name] for name in ("HTTPS_PROXY", "KBFS_CA_FILE")}
    sandbox = Terminal(chain.sandbox, chain.folder / "agent", way_out)
    yield sandbox
    sandbox.type("kbfs unmount ~/kb || true")  # a step that fails may leave that run open


def serve(chain, server, commands):
    """Gives what the server prints at its start."""
    chain.spawn("serve", "bash", "-c", f"exec {commands}", **server.env)
    wanted = {f"{PROXY_HOST}:{PROXY_PORT}", "0.0.0.0:443", "127.0.0.1:8642"}
    wait_for(lambda: wanted <= chain.servers.listeners(), "the proxies and the server")
    log = chain.folder / "serve.log"
    wait_for(lambda: URL in log.read_text(), "the page's link")
    return log.read_text()


@pytest.mark.timeout(900)  # pip makes two environments, and compiles pyfuse3
def test_each_step_prints_what_the_guide_shows(chain, sandbox, private_home):
    assert len(STEPS) == GUIDE.count("```sh")
    server = Terminal(chain.servers, chain.folder / "owner", {"KBFS_HOME": str(private_home)})
    transcript = ""
    for place, block, shown in STEPS:
        if block.startswith("sudo apt install"):
            continue
        commands = block
        for word, pattern in PASTED.items():
            if word in commands:
                commands = commands.replace(word, re.search(pattern, transcript)[1])
        host, _, where = place.partition(", ")
        terminal = {"On the server": server, "In the sandbox": sandbox}[host]
        if where == "in the checkout":
            printed = terminal.install(commands)
        elif where == "in a second terminal":
            printed = serve(chain, terminal, commands)
        else:
            printed = terminal.type(commands)
        assert shows(printed, shown), f"{commands}\n{printed}"
        transcript += printed

    assert "Traceback" not in transcript + (chain.folder / "serve.log").read_text()
    assert "We answer in English." in server.type("kbfs cat handbook/support.md")
    assert server.type("kbfs conflicts --json; kbfs check >/dev/null").strip() == "[]"
