"""A stand-in for a sign-in proxy and its provider, on loopback.

As oauth2-proxy does, it logs each address, puts the address and its fragment into the `state` that
the provider gets, and answers 401 to a request for JSON that is not signed in.
"""

import base64
import contextlib
import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, urlsplit

SECRET = "the proxy's: own secret"
_PROVIDER = """<main><form action="{}/callback"><input type="hidden" name="state">
<input name="user" aria-label="User"><button>Sign in</button></form></main><script>
document.forms[0].state.value = new URLSearchParams(location.search).get("state") + location.hash
</script>"""


class Gateway:
    """`user` is who is signed in. `log` has every address and referrer that either server got."""

    def __init__(self):
        self.user = self.upstream = self.url = self.provider = None
        self.log = []
        self.knows_json = True
        self.expires_after = None  # an address

    def answer(self, request, body):
        address = urlsplit(request.path)
        if address.path == "/authorize":
            return 200, [("content-type", "text/html")], _PROVIDER.format(self.url).encode()
        if address.path == "/callback":
            query = parse_qs(address.query)
            self.user = query["user"][0]
            return 302, [("location", query["state"][0])], b""
        if address.path == "/oauth2/sign_out":
            self.user = None
            return 302, [("location", "/")], b""
        if self.user:
            return self._pass_on(request, body)
        if self.knows_json and request.headers["accept"] == "application/json":
            return 401, [], b"{}"
        return 302, [("location", f"{self.provider}/authorize?state={quote(request.path)}")], b""

    def _pass_on(self, request, body):
        password = base64.b64encode(f"urn:people:{self.user}:{SECRET}".encode()).decode()
        headers = {"X-Forwarded-Email": self.user, "Authorization": f"Basic {password}"}
        if request.path == self.expires_after:
            self.user = self.expires_after = None
        with contextlib.closing(http.client.HTTPConnection(self.upstream, timeout=60)) as upstream:
            try:
                upstream.request(request.command, request.path, body, {**request.headers} | headers)
            except ConnectionError:
                return 502, [], b""
            answer = upstream.getresponse()
            return answer.status, answer.getheaders(), answer.read()


@contextlib.contextmanager
def running():
    gateway = Gateway()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            gateway.log.append(f"{self.path} {self.headers['referer']}")
            body = self.rfile.read(int(self.headers["content-length"] or 0))
            status, headers, data = gateway.answer(self, body or None)
            self.send_response_only(status)
            for name, value in headers:
                if name != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(data)

        def do_POST(self):
            self.do_GET()

    with contextlib.ExitStack() as stack:
        for name in ("url", "provider"):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            stack.callback(server.shutdown)
            setattr(gateway, name, f"http://127.0.0.1:{server.server_port}")
        yield gateway
