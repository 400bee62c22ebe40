"""A real oauth2-proxy with TLS, set up as docs/web.md says, before a real identity provider."""

import secrets
import socket
import subprocess
from pathlib import Path

import httpx2

from tests.oauth.provider import IdentityProvider, free_port
from tests.support import wait_for

SECRET = "the proxy's: own secret"
_PROGRAM = Path(__file__).parents[2] / ".conda/bin/oauth2-proxy"
_CERTIFY = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=kbfs
    -addext subjectAltName=IP:127.0.0.1 -keyout proxy.key -out proxy.crt"""


class SignInProxy:
    """It is at `url`, and passes requests on to `upstream_port`."""

    def __init__(self, folder):
        self._folder, self._process = folder, None
        self._port, self.upstream_port = free_port(), free_port()
        self.url = f"https://127.0.0.1:{self._port}"
        self._provider = IdentityProvider(folder)

    def __enter__(self):
        assert _PROGRAM.exists(), "oauth2-proxy is missing; run `tools/setup.sh --tests`."
        subprocess.run(_CERTIFY.split(), cwd=self._folder, capture_output=True, check=True)
        try:
            issuer = self._provider.start().issuer
            asked = {"redirect_uris": [f"{self.url}/oauth2/callback"]}
            self._client = httpx2.post(
                f"{issuer}/reg", json=asked, trust_env=False, timeout=60
            ).json()
            self.restart()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._stop()
        self._provider.stop()

    def restart(self, lifetime="1h"):
        """That ends every sign-in, as the cookies' secret is new. Later ones last this long."""
        self._stop()
        options = {
            "upstream": f"http://127.0.0.1:{self.upstream_port}",
            "basic-auth-password": SECRET,
            "http-address": "",
            "https-address": f"127.0.0.1:{self._port}",
            "tls-cert-file": "proxy.crt",
            "tls-key-file": "proxy.key",
            "provider": "oidc",
            "oidc-issuer-url": self._provider.issuer,
            "client-id": self._client["client_id"],
            "client-secret": self._client["client_secret"],
            "redirect-url": f"{self.url}/oauth2/callback",
            "code-challenge-method": "S256",
            "scope": "openid email",
            "email-domain": "*",
            "prompt": "login consent",  # so that each sign-in has the same steps
            "skip-provider-button": "true",
            "cookie-secret": secrets.token_hex(16),
            "cookie-expire": lifetime,
        }
        command = [_PROGRAM, *(f"--{name}={value}" for name, value in options.items())]
        with (self._folder / "proxy.log").open("a") as log:
            self._process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
        wait_for(self._listens, 60)

    def log(self):
        return (self._folder / "proxy.log").read_text()

    def _listens(self):
        assert self._process.poll() is None, self.log()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0

    def _stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()
