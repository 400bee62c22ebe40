"""Fetching the provider's keys: rotation, outages, and answers that are of no use."""

import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trio

from kbfs.model.errors import Denied, Unavailable
from kbfs.server.oauth.provider import Provider
from kbfs.server.oauth.terms import terms_of
from tests.oauth.provider import ANN, new_key


@pytest.fixture
def clock(mock_clock):
    """It runs as usual, and can jump."""
    mock_clock.rate = 1
    return mock_clock


@pytest.fixture
def person(provider):
    return Provider(terms_of(provider.origin, provider.issuer)).person


def fetches(provider):
    return provider.requests().count("200 /jwks")


@pytest.mark.long
async def test_keys_are_kept_and_follow_a_rotation(provider, person, clock):
    provider.start()
    old, second = provider.token(), new_key("second")
    assert [await person(old) for _ in range(20)] == [ANN] * 20
    assert fetches(provider) == 1

    provider.start(second, provider.key)
    assert await person(provider.token(key=second)) == await person(old) == ANN
    assert fetches(provider) == 1

    provider.start(second)
    clock.jump(301)
    with pytest.raises(Denied, match="not signed"):
        await person(old)


@pytest.mark.long
async def test_made_up_keys_share_a_fetch_and_other_bad_tokens_cause_none(provider, person, clock):
    async def refuse(token):
        with pytest.raises(Denied):
            await person(token)

    provider.start()
    for token in ("opaque", provider.token(iss="other"), provider.token(algorithm="none")):
        await refuse(token)
    assert provider.requests() == []
    made_up = [provider.token(header={"kid": str(n)}) for n in range(5)]
    async with trio.open_nursery() as nursery:
        for token in made_up * 20:
            nursery.start_soon(refuse, token)
    assert fetches(provider) == 1
    fetched_at = trio.current_time()
    await refuse(made_up[0])
    assert trio.current_time() > fetched_at + 1 and fetches(provider) == 2


@pytest.mark.long
async def test_keys_outlast_an_outage_for_an_hour_and_no_token_is_blamed(provider, person, clock):
    provider.start()
    token = provider.token()
    assert await person(token) == ANN
    provider.stop()
    clock.jump(3000)
    assert await person(token) == ANN
    clock.jump(3)
    with pytest.raises(Unavailable, match="cannot be fetched"):
        await person(provider.token(header={"kid": "perhaps new"}))
    clock.jump(600)
    with pytest.raises(Unavailable, match="cannot be fetched"):
        await person(token)
    provider.start()
    clock.jump(3)
    assert await person(token) == ANN


@pytest.fixture
def stand_in(provider):
    """A provider with a path, which has only RFC 8414's address. Its `pages` can be spoiled."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            page = server.pages.get(self.path, 404)
            if page == "silence":
                over.wait()
                return
            self.send_response(page if isinstance(page, int) else 200)
            self.send_header("location", "/moved")
            self.end_headers()
            self.wfile.write(json.dumps(page).encode())

        def log_message(self, *_):
            pass

    over = threading.Event()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        origin = f"http://127.0.0.1:{server.server_port}"
        provider.issuer = f"{origin}/team/"
        keys = {"keys": [{name: provider.key[name] for name in ("kty", "kid", "n", "e")}]}
        server.metadata = {"issuer": provider.issuer, "jwks_uri": f"{origin}/keys"}
        server.pages = {"/.well-known/oauth-authorization-server/team": server.metadata}
        server.pages |= {"/keys": keys, "/moved": keys}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        over.set()
        server.shutdown()


async def test_a_provider_without_openid_connect_is_found(provider, stand_in, person):
    assert await person(provider.token()) == ANN


async def test_a_providers_certificate_must_be_trusted(provider, stand_in, tmp_path, monkeypatch):
    certify = """openssl req -x509 -newkey ed25519 -nodes -subj /CN=id -keyout key -out cert
        -addext subjectAltName=IP:127.0.0.1"""
    subprocess.run(certify.split(), cwd=tmp_path, capture_output=True, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    stand_in.get_request = lambda: (tls.wrap_socket(stand_in.socket.accept()[0], True), None)
    for name, url in stand_in.metadata.items():
        stand_in.metadata[name] = url.replace("http:", "https:")
    provider.issuer = stand_in.metadata["issuer"]
    terms = terms_of(provider.origin, provider.issuer)
    monkeypatch.setenv("no_proxy", "*")
    with pytest.raises(Unavailable, match="certificate verify failed"):
        await Provider(terms).person(provider.token())
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    assert await Provider(terms).person(provider.token()) == ANN


@pytest.mark.parametrize(
    ("metadata", "keys", "why"),
    [
        ({"issuer": "https://other.example"}, None, "calls itself 'https://other.example'"),
        ({"jwks_uri": "file:///keys"}, None, "jwks_uri is not https"),
        ({}, 500, "answered 500"),
        ({}, 302, "answered 302"),
        ({}, "a page", "not understood"),
        ({}, {"keys": []}, "no signing key"),
        ({}, "silence", "no answer in time"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_a_useless_answer_is_an_outage(
    provider, stand_in, person, monkeypatch, metadata, keys, why
):
    if keys == "silence":
        monkeypatch.setattr("kbfs.server.oauth.provider._TIMEOUT", 0.3)
    stand_in.metadata.update(metadata)
    stand_in.pages["/keys"] = keys or stand_in.pages["/keys"]
    with pytest.raises(Unavailable, match=why):
        await person(provider.token())
