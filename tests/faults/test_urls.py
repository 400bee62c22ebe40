"""The URLs that psql takes, against a server with TLS on loopback."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from kbfs.model.errors import Denied, KbfsError
from kbfs.store.postgres import url as urls
from kbfs.store.postgres.pool import Pool
from tests.cluster import Cluster
from tests.faults.pooled import url_by
from tests.support import call, is_gone, wait_for

IS_ENCRYPTED = "select ssl from pg_stat_ssl where pid = pg_backend_pid()"
NAME = "db.invalid"  # it is in the certificate, and is never looked up


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    cluster = Cluster(folder / "home")
    server, data = cluster.server, cluster.server.data
    for name, subject in (("ca", NAME), ("other", NAME), ("client", "bearer")):
        command = f"""openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes
            -subj /CN={subject} -addext subjectAltName=DNS:{NAME},IP:127.0.0.1
            -keyout {name}.key -out {name}.pem"""
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    for source, name in (
        ("ca.key", "server.key"),
        ("ca.pem", "server.crt"),
        ("client.pem", "clients.crt"),
    ):
        os.chown(shutil.copy(folder / source, data / name), data.stat().st_uid, -1)
    (data / "pg_hba.conf").write_text(
        "local all all scram-sha-256\nhostssl all bearer 127.0.0.1/32 cert\n"
        "host all all 127.0.0.1/32 scram-sha-256\n"
    )
    cluster.admin("create role bearer login")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server.stop()
    with (data / "postgresql.auto.conf").open("a") as settings:
        settings.write("ssl = on\nssl_ca_file = 'clients.crt'\n")
        settings.write(f"listen_addresses = '127.0.0.1'\nport = {port}\n")
    server.start()
    main = int((data / "postmaster.pid").read_text().split()[0])
    password = urlsplit(cluster.url).password

    def url(query="", host="127.0.0.1", login=f"kbfs:{password}"):
        return f"postgresql://{login}@{host}:{port}/blank?{query}".removesuffix("?")

    yield SimpleNamespace(folder=folder, url=url, port=port, password=password)
    os.kill(main, signal.SIGQUIT)
    wait_for(lambda: is_gone(main))


@pytest.fixture(autouse=True)
def beside_the_files(tls, monkeypatch):
    monkeypatch.chdir(tls.folder)
    monkeypatch.setenv("HOME", str(tls.folder))
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")  # the system's authorities


def ask(url, sql=IS_ENCRYPTED):
    with contextlib.closing(Pool(url)) as pool:
        return call(pool.rows, sql)[0][0]


def failure(url):
    with pytest.raises(KbfsError) as caught:
        ask(url)
    assert "hunter2" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("query", "host"),
    [
        ("sslmode=require&channel_binding=require", "127.0.0.1"),
        ("channel_binding=prefer&gssencmode=disable&connect_timeout=5", "127.0.0.1"),
        ("keepalives=1&keepalives_idle=30&keepalives_count=3&tcp_user_timeout=9000", "127.0.0.1"),
        ("sslmode=disable&client_encoding=LATIN1&sslcompression=0&sslsni=1", "127.0.0.1"),
        ("application_name=a+b&options=-c%20work_mem%3D7MB", "127.0.0.1"),
        ("ssl=true&fallback_application_name=x&target_session_attrs=primary", "127.0.0.1"),
        ("hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert=ca.pem", NAME),
        ("hostaddr=127.0.0.1", ""),
        ("host=127.0.0.1&dbname=postgres", NAME),
        ("user=bearer&sslcert=client.pem&sslkey=client.key", "127.0.0.1"),
    ],
)
def test_it_gets_the_session_that_psql_gets(tls, query, host):
    name = "current_setting('application_name')" if "&options" in query else "''"
    sql = f"""select concat_ws(' ', ({IS_ENCRYPTED}), user, current_database(), {name},
                               current_setting('work_mem'))"""
    url = tls.url(query, host)
    assert ask(url, sql) + "\n" == subprocess.check_output(["psql", url, "-XAtc", sql], text=True)


def test_the_systems_authorities_are_checked_with_the_hosts_name(tls, monkeypatch):
    assert ask(tls.url("sslrootcert=system&load_balance_hosts=random"))
    assert "not trusted" in failure(tls.url("sslrootcert=system&hostaddr=127.0.0.1", "x.invalid"))
    monkeypatch.setenv("SSL_CERT_FILE", "other.pem")
    assert "not trusted" in failure(tls.url("sslrootcert=system"))


def test_channel_binding_becomes_a_check_of_the_certificate_and_says_so(tls, store):
    url = tls.url("sslmode=require&channel_binding=require")
    assert "channel_binding" in store.cli("base", "list", "--database-url", url).err
    said = failure(f"{url}&sslrootcert=other.pem")
    assert all(words in said for words in ("channel_binding", "not trusted", "sslrootcert"))


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("gssencmode=require", "gssencmode.*sslmode=verify-full"),
        ("require_auth=scram-sha-256", "require_auth.*sslmode=verify-full"),
        ("sslcrldir=lists", "sslcrldir.*sslcrl"),
        ("sslsni=0", "sslsni.*remove it"),
        ("oauth_client_secret=hunter2", "oauth_client_secret.*password"),
        ("channel_binding=require&sslmode=disable", "channel_binding=require needs TLS"),
        ("sslrootcert=system&sslmode=require", "use sslmode=verify-full"),
        ("sslmode=verify", "sslmode.*verify-ca"),
        ("connect_timeout=soon", "connect_timeout.*number"),
        ("hostaddr=127.0.0.1,127.0.0.1&host=a,b,c", "different lengths"),
        ("sslmod=require", "refused the connection.*sslmod"),
        ("sslmode=verify-full", "root.crt.*sslrootcert"),
        ("sslmode=verify-full&sslrootcert=gone.pem", "gone.pem, which sslrootcert.*No such file"),
        ("sslmode=require&sslrootcert=ca.key", "sslrootcert.*PEM"),
        ("sslcert=client.pem&sslkey=gone.key", "gone.key, which sslkey.*No such file"),
        ("sslcert=client.pem&sslkey=other.key", "sslkey or sslpassword does not fit"),
        ("password=hunter2", "refused the connection.*password"),
    ],
)
def test_what_cannot_work_is_named_with_its_remedy(tls, query, words):
    with pytest.raises(KbfsError, match=words) as caught:
        ask(tls.url(query))
    assert "hunter2" not in str(caught.value) and "cannot be reached" not in str(caught.value)


@pytest.mark.parametrize("login", ["u:hunter2@x", "u:hunter2/x", "u:hunter2?x", "u:%00hunter2"])
def test_a_password_that_is_not_escaped_is_never_shown(tls, login):
    assert "percent-encoded" in failure(tls.url(login=login))


def test_the_url_comes_before_the_service_file_and_that_before_the_variables(tls, monkeypatch):
    (tls.folder / "services").write_text(
        f"[kb]\nhostaddr=127.0.0.1\nport={tls.port}\nuser=kbfs\ndbname=blank\nsslmode=verify-full\n"
    )
    variables = {"PGSERVICEFILE": "services", "PGSERVICE": "kb", "PGSSLMODE": "disable"}
    variables |= {"PGPASSWORD": tls.password, "PGSSLROOTCERT": "system", "PGAPPNAME": "mine"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert ask("postgresql://") and ask("postgresql://", "show application_name") == "mine"
    assert not ask("postgresql://?sslmode=disable&sslrootcert=ca.pem")
    assert urls.with_login("postgresql://", "blank", "ann", "pw") == (
        f"postgresql://ann:pw@/blank?sslmode=verify-full&sslrootcert=system&hostaddr=127.0.0.1"
        f"&port={tls.port}"
    )
    assert 'no service "other"' in failure(tls.url("service=other"))
    monkeypatch.setenv("PGGSSENCMODE", "require")
    assert "PGGSSENCMODE" in failure("postgresql://")


def test_variables_for_a_server_elsewhere_leave_the_private_one_alone(cluster, monkeypatch):
    monkeypatch.setenv("PGHOSTADDR", "127.0.0.1")
    monkeypatch.setenv("PGCHANNELBINDING", "require")
    monkeypatch.setenv("PGSSLMODE", "verify-full")
    assert ask(cluster.url, "select inet_server_addr()") is None


def test_keepalives_reach_the_socket(tls):
    async def idle_time(connection):
        line = connection._socket  # noqa: SLF001
        is_on = line.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        return is_on and line.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE)

    for query, seconds in (("keepalives_idle=31", 31), ("keepalives=0", 0)):
        with contextlib.closing(Pool(tls.url(query))) as pool:
            assert call(pool.call, idle_time) == seconds


@pytest.mark.parametrize("given", ["in the URL", "in variables"])
def test_a_mount_with_relative_paths_reconnects(tls, store, given):
    (tls.folder / "passwords").write_text(f"*:*:*:kbfs:{tls.password}\n")
    (tls.folder / "passwords").chmod(0o600)
    url = tls.url("sslmode=verify-full", login="kbfs")
    env = {"KBFS_DATABASE_URL": url, "PGSSLROOTCERT": "ca.pem", "PGPASSFILE": "passwords"}
    if given == "in the URL":
        env = {"KBFS_DATABASE_URL": f"{url}&sslrootcert=ca.pem&passfile=passwords"}
    store.cli("base", "create", "kb", env=env, code=None)
    store.cli("link", "ann", "kb", env=env)
    mount = store.mount(env=env)
    assert ask(
        tls.url(),
        """select count(pg_terminate_backend(pid, 5000)) from pg_stat_activity
           where datname = 'blank' and pid <> pg_backend_pid()""",
    )
    mount.sh(f"echo {given} > f")
    assert mount.unmount().written == 1
    assert store.cli("cat", "kb/f", env=env).out == f"{given}\n"


def test_pgbouncer_refusing_a_login_is_no_outage(cluster, store):
    password = urlsplit(cluster.url).password
    with url_by("pooled", cluster, store) as url:
        for wrong in (url.replace(password, "hunter2"), url.replace("//kbfs", "//nobody")):
            with pytest.raises(Denied, match=r"refused the connection.*authentication failed"):
                ask(wrong)
        assert "unsupported startup parameter" in failure(f"{url}&work_mem=7MB")
        assert "cannot be reached" not in failure(f"{url}&work_mem=7MB")


def test_ssl_is_read_as_asyncpg_s_users_write_it(tls):
    assert ask(tls.url("ssl=require"))
    assert "not trusted" in failure(tls.url("ssl=verify-ca&sslrootcert=other.pem"))
