"""The toy over streamable HTTP on loopback, with an authorisation server that checks what a real one does."""

import base64
import hashlib
import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.mcp_toy import answer


class Hosted(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/mcp"
        self.access, self.refresh, self.sessions, self.grants = set(), set(), set(), []
        self.clients, self.codes = {}, {}
        self.declines, self.registers = False, True
        self.answers_goodbye = threading.Event()
        self.answers_goodbye.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.answers_goodbye.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=None, **headers):
        data = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data)

    def do_DELETE(self):
        self.server.answers_goodbye.wait()
        self.reply(200)

    def do_GET(self):
        site, parts = self.server, urlsplit(self.path)
        if parts.path.startswith("/.well-known/oauth-protected-resource"):
            self.reply(200, {"resource": site.url, "authorization_servers": [site.origin]})
        elif parts.path == "/.well-known/oauth-authorization-server":
            ends = ["authorization", "token", "revocation", *["registration"] * site.registers]
            about = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            self.reply(200, {"issuer": site.origin, **about, **{f"{e}_endpoint": f"{site.origin}/{e}" for e in ends}})
        elif parts.path == "/authorization":
            asked = dict(parse_qsl(parts.query))
            assert asked["redirect_uri"] in site.clients[asked["client_id"]] and asked["resource"] == site.url
            site.codes[code := secrets.token_hex()] = asked["code_challenge"]
            outcome = {"error": "access_denied"} if site.declines else {"code": code}
            self.reply(302, location=f"{asked['redirect_uri']}?{urlencode({**outcome, 'state': asked['state']})}")
        else:
            self.reply(405)

    def do_POST(self):
        site, body = self.server, self.rfile.read(int(self.headers["content-length"])).decode()
        if self.path == "/registration":
            site.clients[name := secrets.token_hex()] = json.loads(body)["redirect_uris"]
            self.reply(201, {**json.loads(body), "client_id": name})
        elif self.path == "/token":
            self.token(dict(parse_qsl(body)))
        elif self.path == "/revocation":
            for tokens in (site.access, site.refresh):
                tokens.discard(dict(parse_qsl(body))["token"])
            self.reply(200)
        elif self.path != "/mcp":
            self.reply(404)
        elif self.headers.get("authorization", "").removeprefix("Bearer ") not in site.access:
            about = f"{site.origin}/.well-known/oauth-protected-resource/mcp"
            self.reply(401, www_authenticate=f'Bearer resource_metadata="{about}"')
        else:
            self.message(json.loads(body))

    def token(self, asked):
        site = self.server
        proof = base64.urlsafe_b64encode(hashlib.sha256(asked.get("code_verifier", "").encode()).digest())
        proven = site.codes.pop(asked.get("code"), None) == proof.decode().rstrip("=")
        if not proven and asked.get("refresh_token") not in site.refresh:
            return self.reply(400, {"error": "invalid_grant"})
        site.grants.append(asked["grant_type"])
        access, refresh = "plum" + secrets.token_hex(4), secrets.token_hex()
        site.access, site.refresh = {access}, {refresh}
        return self.reply(200, {"access_token": access, "refresh_token": refresh, "token_type": "Bearer"})

    def message(self, request):
        if request["method"] == "initialize":
            self.server.sessions.add(session := secrets.token_hex())
        elif (session := self.headers.get("mcp-session-id")) not in self.server.sessions:
            return self.reply(404)
        if "id" not in request:
            return self.reply(202)
        result = {"jsonrpc": "2.0", "id": request["id"], "result": answer(request, {})}
        return self.reply(200, result, mcp_session_id=session)
