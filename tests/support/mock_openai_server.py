import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.message import Message
from email.parser import BytesParser
from email.policy import HTTP
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class MockRequest:
    path: str
    headers: Message
    body: bytes

    @property
    def fields(self):
        """The JSON body, or a multipart body's text fields and its `files`."""
        if not self.headers["Content-Type"].startswith("multipart/"):
            return json.loads(self.body)
        header = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        fields = {"files": []}
        for part in BytesParser(policy=HTTP).parsebytes(header + self.body).iter_parts():
            content = part.get_payload(decode=True)
            if part.get_filename():
                fields["files"].append(content)
            else:
                fields[part.get_param("name", header="content-disposition")] = content.decode()
        return fields


@dataclass
class MockResponse:
    body: object
    """The text of an event stream, a JSON value, or None to stall."""
    status: int = 200
    headers: dict = field(default_factory=dict)


def build_event(body):
    return f"data: {json.dumps(body)}\n\n"


def build_chunk(text, finish_reason=None, field_name="content"):
    choice = {"index": 0, "delta": {field_name: text}, "finish_reason": finish_reason}
    return build_event({"choices": [choice]})


def build_error(message, status=400, headers=None, **fields):
    return MockResponse({"error": {"message": message, **fields}}, status, headers or {})


@contextmanager
def run_mock_server(respond=None):
    """Answer each POST with `server.respond(request)`, and each GET with `server.models`.

    By default, respond with `server.status` and `server.body`. `server.requests` holds every
    request, and `server.received` the headers and body of the last POST.
    """
    shutting_down = threading.Event()

    def respond_with_body(_request):
        return MockResponse(server.body, server.status, {"Retry-After-Ms": "1"})

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(MockRequest(self.path, self.headers, b""))
            self.send(MockResponse({"data": [{"id": name} for name in server.models]}))

        def do_POST(self):
            server.received = self.headers, self.rfile.read(int(self.headers["Content-Length"]))
            server.requests.append(request := MockRequest(self.path, *server.received))
            self.send(server.respond(request))

        def send(self, response):
            if response.body is None:
                shutting_down.wait()
                return
            is_stream = isinstance(response.body, str)
            self.send_response(response.status)
            self.send_header(
                "Content-Type", "text/event-stream" if is_stream else "application/json"
            )
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write((response.body if is_stream else json.dumps(response.body)).encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.status, server.received, server.url = 200, None, f"127.0.0.1:{server.server_port}"
    server.respond, server.requests, server.models = respond or respond_with_body, [], ["model"]
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    try:
        yield server
    finally:
        shutting_down.set()
        server.shutdown()
        server.server_close()
