"""A locked-down sandbox's way to a store: tinyproxy, nginx with TLS, and two replicas in turn.

    sandbox --veth--> tinyproxy --> nginx --> kbfs serve, twice --> Postgres
                      '---------- the servers' host ----------'

Each host is a network and a mount namespace, so the machine gets no address, port or mount, and
several chains can run at once. It needs root, and a Postgres that listens on a Unix socket.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from tools.cluster import wait_for

KBFS = str(Path(sys.executable).with_name("kbfs"))
NAME = "kb.test"  # only the servers' host can resolve it
URL = f"https://{NAME}"
# The same replicas, but nginx waits for their next byte only this many seconds, and not 60.
HASTY_URL, HASTY_SECONDS = f"{URL}/hasty", 3
PROXY_HOST, PROXY_PORT = "10.0.0.1", 3128
REPLICAS = (8001, 8002)  # their ports

_PATH = f"{os.environ['PATH']}:/usr/sbin"
_TINYPROXY = f"""
Listen {PROXY_HOST}
Port {PROXY_PORT}
ConnectPort 443
Timeout 600
"""
# Every limit and timeout is nginx's default.
_NGINX = f"""
daemon off;
user root;
pid nginx.pid;
events {{}}
http {{
    log_format json escape=json
        '["$request_uri", "$status", "$upstream_addr", $request_time]';
    access_log requests.jsonl json;
    client_body_temp_path bodies;
    proxy_temp_path answers;
    upstream replicas {{ {" ".join(f"server 127.0.0.1:{port};" for port in REPLICAS)} }}
    server {{
        listen 127.0.0.1:443 ssl;
        ssl_certificate server.pem;
        ssl_certificate_key server.key;
        location / {{ proxy_pass http://replicas; }}
        location /hasty/ {{ proxy_pass http://replicas/; proxy_read_timeout {HASTY_SECONDS}s; }}
    }}
}}
"""
_CERTIFICATES = f"""
new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2'
$new -subj '/CN=A private authority' -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign
$new -subj /CN={NAME} -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \\
    -addext subjectAltName=DNS:{NAME} -addext basicConstraints=CA:FALSE
"""
# A new mount namespace has a copy of each mount, which would keep other people's runs from ending.
_HOLD = "umount --all --lazy --types fuse.kbfs; ip link set lo up && echo && exec cat"


class Request(NamedTuple):
    """A line of nginx's log."""

    path: str
    status: str
    upstream: str  # each replica that was tried, as ADDRESS:PORT
    seconds: float


class Host:
    """Namespaces that last as long as the stack, and whatever was started in them."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "sh", "-c", _HOLD],
            env={"PATH": _PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        stack.enter_context(holder)
        if not (holder.stdout and holder.stdout.readline()):
            raise RuntimeError("The namespaces cannot be made; run this as root.")
        self.pid = holder.pid
        # A command runs there if this goes before it.
        self.prefix = ["nsenter", "--net", "--mount", f"--target={holder.pid}"]

    def run(self, *command: str | Path) -> str:
        return subprocess.check_output([*self.prefix, *command], env={"PATH": _PATH}, text=True)

    def view(self, path: Path) -> Path:
        """Where other processes see a path as this host does, with its mounts."""
        return Path(f"/proc/{self.pid}/root{path}")

    def listeners(self) -> set[str]:
        """Each ADDRESS:PORT that takes connections."""
        return {line.split()[3] for line in self.run("ss", "-Hltn").splitlines()}


class Chain:
    """What `running_chain` gives. The servers' logs are in `folder`."""

    def __init__(self, folder: Path, database_url: str, stack: contextlib.ExitStack) -> None:
        self.folder = folder
        self.sandbox, self.servers = Host(stack), Host(stack)
        self.postgres_sockets = Path(parse_qs(urlsplit(database_url).query)["host"][0])
        self.replicas: dict[int, subprocess.Popen[bytes]] = {}
        self._database_url = database_url
        self._stack = stack

    def environment(self, token: str) -> dict[str, str]:
        """All the variables of a program in the sandbox."""
        return {
            "PATH": f"{Path(KBFS).parent}:{_PATH}",
            "LC_ALL": "C.UTF-8",
            "HTTPS_PROXY": f"http://{PROXY_HOST}:{PROXY_PORT}",
            "KBFS_URL": URL,
            "KBFS_TOKEN": token,
            "KBFS_CA_FILE": str(self.folder / "ca.pem"),
            "KBFS_HOME": str(self.folder / "home"),
        }

    def start(self) -> None:
        self.start_proxies(_NGINX)
        for port in REPLICAS:
            self.start_replica(port)
        self.wait_until_whole()

    def start_proxies(self, nginx_conf: str) -> None:
        """Starts all but the replicas. nginx finds `server.pem` and `server.key` in its folder."""
        self._wire()
        subprocess.run(
            ["sh", "-ec", _CERTIFICATES], cwd=self.folder, capture_output=True, check=True
        )
        (self.folder / "nginx.conf").write_text(nginx_conf)
        (self.folder / "tinyproxy.conf").write_text(_TINYPROXY)
        self._nginx = self.spawn("nginx", "nginx", "-p", self.folder, "-cnginx.conf", "-estderr")
        self.spawn("tinyproxy", "tinyproxy", "-d", "-c", self.folder / "tinyproxy.conf")

    def start_replica(self, port: int) -> None:
        """Starts it, once the last one on that port has ended."""
        if port in self.replicas:
            self.replicas[port].wait(60)
        command = (KBFS, "serve", f"--port={port}", f"--public-url={URL}")
        store = {"KBFS_DATABASE_URL": self._database_url, "KBFS_HOME": str(self.folder / "home")}
        self.replicas[port] = self.spawn(f"replica-{port}", *command, **store)

    def wait_until_whole(self) -> None:
        wanted = {f"{PROXY_HOST}:{PROXY_PORT}", *(f"127.0.0.1:{n}" for n in (443, *REPLICAS))}
        wait_for(lambda: wanted <= self.servers.listeners(), "the proxies and the replicas")

    def forget_failures(self) -> None:
        """nginx passes over a replica for 10 s after it has failed, but a new worker does not."""
        workers = Path(f"/proc/{self._nginx.pid}/task/{self._nginx.pid}/children")
        old = set(workers.read_text().split())
        self._nginx.send_signal(signal.SIGHUP)
        wait_for(lambda: old.isdisjoint(workers.read_text().split()), "nginx's new worker")

    def requests(self) -> list[Request]:
        """Those that nginx has finished with, oldest first."""
        lines = (self.folder / "requests.jsonl").read_text().split("\n")[:-1]
        return [Request(*json.loads(line)) for line in lines]

    def replica_logs(self) -> list[str]:
        return [(self.folder / f"replica-{port}.log").read_text() for port in REPLICAS]

    def spawn(self, name: str, *command: str | Path, **env: str) -> subprocess.Popen[bytes]:
        """Starts a program on the servers' host, with its output in `NAME.log`."""
        with (self.folder / f"{name}.log").open("a") as log:
            process = subprocess.Popen(
                [*self.servers.prefix, "setpriv", "--pdeathsig=TERM", *command],
                env={"PATH": _PATH} | env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # so that after Ctrl-C, the runs can still end
            )
        self._stack.enter_context(process)
        self._stack.callback(process.terminate)
        return process

    def _wire(self) -> None:
        peer = ("peer", "name", "wire", "netns", str(self.sandbox.pid))
        self.servers.run("ip", "link", "add", "wire", "type", "veth", *peer)
        for host, address in ((self.servers, PROXY_HOST), (self.sandbox, "10.0.0.2")):
            host.run("ip", "address", "add", f"{address}/30", "dev", "wire")
            host.run("ip", "link", "set", "wire", "up")
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost {NAME}\n")
        self.servers.run("mount", "--bind", self.folder / "hosts", "/etc/hosts")
        # A socket with a path can be reached from any network namespace.
        self.sandbox.run("mount", "-t", "tmpfs", "none", self.postgres_sockets)


@contextlib.contextmanager
def running_chain(folder: Path, database_url: str) -> Iterator[Chain]:
    with contextlib.ExitStack() as stack:
        chain = Chain(folder, database_url, stack)
        chain.start()
        yield chain
