"""A real identity provider, whose keys the tests know, so that they can sign what it would not."""

import json
import re
import socket
import subprocess
import time
from urllib.parse import urljoin

import httpx2
import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.node import programs
from tests.support import wait_for

ANN = "ann@example.com"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def new_key(kid):
    key = rsa.generate_private_key(65537, 2048)
    jwk = jwt.algorithms.RSAAlgorithm.to_jwk(key, as_dict=True)
    del jwk["key_ops"]
    return jwk | {"kid": kid}


class IdentityProvider:
    """It makes tokens for the `kbfs serve` whose public URL is `origin`."""

    def __init__(self, folder):
        self._log = folder / "provider.log"
        self._port, self._process = free_port(), None
        self.issuer = f"http://127.0.0.1:{self._port}"
        self.server_port = free_port()
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.resource = f"{self.origin}/mcp"
        self.key = new_key("first")

    def start(self, *keys, seconds=600):
        """Starts anew, with these keys or the first. Access tokens last for `seconds`."""
        self.stop()
        keys = keys or [self.key]
        setup = {"port": self._port, "keys": keys, "resource": self.resource, "seconds": seconds}
        command = programs.command("node", programs.HERE / "provider.js", json.dumps(setup))
        with self._log.open("w") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_for(lambda: "ready\n" in self._log.read_text() or self._process.poll() is not None)
        assert self._process.poll() is None, self._log.read_text()
        return self

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def requests(self):
        """Since its start: each one's status and path, and its grant if it has one."""
        return re.findall("^asked (.*)", self._log.read_text(), re.MULTILINE)

    def token(self, person=ANN, *, key=None, algorithm="RS256", header=(), **changed):
        """An access token as the provider makes them. A claim that is None is left out."""
        key, now = key or self.key, int(time.time())
        claims = {"iss": self.issuer, "aud": self.resource, "sub": "7", "iat": now}
        claims |= {"exp": now + 600, "email": person, "email_verified": True} | changed
        payload = json.dumps({name: v for name, v in claims.items() if v is not None}).encode()
        header = {"kid": key["kid"], "typ": "at+jwt"} | dict(header)
        header = {name: v for name, v in header.items() if v is not None}
        secret = {"none": None, "HS256": key.get("n")}.get(algorithm, jwt.PyJWK(key).key)
        return jwt.api_jws.encode(payload, secret, algorithm, header)

    def sign_in(self, url, person):
        """Does what the person does in a browser, and gives the address to which that leads."""
        with httpx2.Client(trust_env=False, timeout=60) as browser:
            while url.startswith(f"{self.issuer}/"):
                page = browser.get(url)
                if not page.is_redirect:
                    prompt = re.search('name="prompt" value="(.*?)"', page.text)
                    assert prompt, page.text
                    form = {"prompt": prompt[1], "login": person, "password": "any"}
                    page = browser.post(url, data=form)
                url = urljoin(url, page.headers["location"])
        return url
