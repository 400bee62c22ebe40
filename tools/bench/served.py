"""The two ways to a store over TLS: nginx before one `kbfs serve`, and Postgres's own port."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from tools.bench.rig import Rig, wait_for

_CERTIFY = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=kbfs
    -addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.crt"""
# nginx's defaults hold, but for its number of connections, for keeping those to the replica open,
# and for TLS 1.3, which Postgres has too.
_NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 8192; }}
http {{
    log_format short '$status $request_uri';
    access_log requests.log short;
    client_body_temp_path bodies;
    proxy_temp_path answers;
    upstream replica {{ server 127.0.0.1:{replica}; keepalive 64; }}
    proxy_http_version 1.1;
    proxy_set_header Connection "";
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_protocols TLSv1.3;
        ssl_certificate server.crt;
        ssl_certificate_key server.key;
        location / {{ proxy_pass http://replica; }}
    }}
}}
"""


class Replica(NamedTuple):
    """A running `kbfs serve`, behind nginx."""

    pid: int
    nginx_pid: int
    port: int  # nginx's
    ca_file: Path
    log: Path

    def requests(self) -> list[str]:
        """The status and the address of each that nginx has answered so far."""
        return self.log.read_text().splitlines()

    def variables(self, token: str, port: int | None = None) -> dict[str, str]:
        """Those of a client, which may come by way of another port."""
        return {
            "KBFS_URL": f"https://127.0.0.1:{port or self.port}",
            "KBFS_TOKEN": token,
            "KBFS_CA_FILE": str(self.ca_file),
            "no_proxy": "*",
        }


class Direct(NamedTuple):
    """A Postgres that takes TLS on loopback, and logs the statements of one credential."""

    port: int
    ca_file: Path
    log: Path
    credential: str

    def requests(self) -> list[str]:
        """Each statement that the credential has sent so far."""
        entries = (each.partition(":") for each in self.log.read_text().split(" LOG:  "))
        return [sql for kind, _, sql in entries if kind.startswith(("execute", "statement"))]

    def variables(self, port: int) -> dict[str, str]:
        """Those of a client that comes by way of this port."""
        url = urlsplit(self.credential)
        where = f"{url.username}:{url.password}@127.0.0.1:{port}{url.path}"
        safely = f"sslmode=verify-full&sslrootcert={quote(str(self.ca_file))}"
        return {"KBFS_DATABASE_URL": f"postgresql://{where}?{safely}"}


@contextlib.contextmanager
def alone(rig: Rig, *options: str) -> Iterator[tuple[int, int | None]]:
    """Gives the pid and the port of a `kbfs serve` with no proxy."""
    command = [rig.command, "serve", "--port=0", "--json", *options]
    with subprocess.Popen(command, env=rig.environment, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            yield server.pid, urlsplit(json.loads(server.stdout.readline())["url"]).port
        finally:
            server.terminate()


@contextlib.contextmanager
def serving(rig: Rig) -> Iterator[Replica]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (pid, replica), port = stack.enter_context(alone(rig)), _free_port()
        ca_file = _certify(folder)
        (folder / "nginx.conf").write_text(_NGINX.format(port=port, replica=replica))
        program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin") or "nginx"
        user = ["-g", "user root;"] if os.geteuid() == 0 else []
        nginx = subprocess.Popen([program, "-p", folder, "-cnginx.conf", "-estderr", *user])
        stack.enter_context(nginx)
        stack.callback(nginx.terminate)
        wait_for((folder / "nginx.pid").exists)
        yield Replica(pid, nginx.pid, port, ca_file, folder / "requests.log")


def open_to_tls(rig: Rig, agent: str) -> Direct:
    """Restarts the rig's Postgres, which keeps the port for good. So give it a rig of its own."""
    credential = rig.kbfs("agent", "credential", agent).strip()
    rig.sql(f"alter role {urlsplit(credential).username} set log_statement = 'all'")
    data, port = rig.server.data, _free_port()
    rig.server.stop()
    ca_file = _certify(data)
    for file in data.glob("server.*"):
        os.chown(file, data.stat().st_uid, -1)
    with (data / "postgresql.auto.conf").open("a") as settings:
        settings.write(f"ssl = on\nlisten_addresses = '127.0.0.1'\nport = {port}\n")
        settings.write("log_parameter_max_length = 0\n")
    # The socket's name follows the port, and the rig knows it by the usual one.
    (rig.server.sockets / ".s.PGSQL.5432").symlink_to(f".s.PGSQL.{port}")
    rig.server.start()
    return Direct(port, ca_file, rig.server.log, credential)


def _certify(folder: Path) -> Path:
    """Makes a key, and gives its certificate, which is its own authority."""
    subprocess.run(_CERTIFY.split(), cwd=folder, capture_output=True, check=True)
    return folder / "server.crt"


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])
