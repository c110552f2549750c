"""A Schema Registry on loopback, with the part of Confluent's documented REST API that writers and readers use."""

import base64
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from harness.brokers import free_port


class Registry:
    """It keeps its schemas across `stop` and `start`. Set `status` to have every call fail with it.

    `contexts` has another `Registry` under each context's name. A subject leads an id to its context.
    """

    def __init__(self, login=None, tls=None):
        self.login, self.tls, self.port = login, tls, free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.schemas, self.subjects, self.asked, self.status = [], {}, [], None
        self.contexts, self.status_with_subject, self._server = {}, None, None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self._server.registry = self
        if self.tls:
            self._server.socket = self.tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def register(self, subject, **schema):
        schema = {
            key: schema[key] for key in ("schema", "schemaType", "references", "ruleSet", "metadata") if schema.get(key)
        }
        if schema.get("schemaType") == "AVRO":  # the default, which the API leaves out
            del schema["schemaType"]
        if schema not in self.schemas:
            self.schemas.append(schema)
        id, versions = self.schemas.index(schema) + 1, self.subjects.setdefault(subject, [])
        if id not in versions:
            versions.append(id)
        return self._described(id) | {"subject": subject, "version": versions.index(id) + 1}

    def _described(self, id):
        return self.schemas[id - 1] | {"id": id, "guid": str(uuid.UUID(int=id))}

    def answer(self, path, body, subject=None):
        for name, context in self.contexts.items():
            if subject in context.subjects:
                return context.answer(path, body) | {"subject": f":.{name}:{subject}"}
            if (prefix := f"%3A.{name}%3A") in path:
                return context.answer(path.replace(prefix, ""), body)
        match [unquote(step) for step in path.strip("/").split("/")]:
            case ["schemas", "ids" | "guids" as kind, id]:
                id = int(id) if kind == "ids" else uuid.UUID(id).int
                return self._described(id) if 0 < id <= len(self.schemas) else 40403
            case ["subjects", subject] | ["subjects", subject, "versions"] if body:
                return self.register(subject, **body)
            case ["subjects", subject, "versions", version]:
                if subject not in self.subjects:
                    return 40401
                return self.register(subject, **self.schemas[self.subjects[subject][int(version) - 1] - 1])
        return 404


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, path = self.server.registry, urlsplit(self.path).path
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        registry.asked.append(path)
        known = (
            not registry.login or self.headers["Authorization"] == f"Basic {base64.b64encode(registry.login).decode()}"
        )
        (subject,) = parse_qs(urlsplit(self.path).query).get("subject", [None])
        refusal = registry.status or (subject and registry.status_with_subject) or (not known and 401)
        answer = refusal or registry.answer(path, body, subject)
        failed = isinstance(answer, int)
        content = json.dumps({"error_code": answer, "message": "no"} if failed else answer).encode()
        self.send_response(int(str(answer)[:3]) if failed else 200)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass
