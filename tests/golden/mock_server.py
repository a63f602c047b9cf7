"""A loopback OpenAI-compatible server whose replies depend only on the request."""

import base64
import errno
import io
import json
import os
import re
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

from PIL import Image

TEACHER_PORT = 28417
"""Fixed, because a teacher cache key contains the server's host and port."""
BIND_TIMEOUT_SECONDS = 60


@contextmanager
def start_mock_server(port: int = 0) -> Iterator[ThreadingHTTPServer]:
    """Yield a server with a `url`, and `requests` that lists each request's seed and messages."""
    server = _bind_server(port)
    server.url, server.requests = f"http://127.0.0.1:{server.server_port}/v1", []
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        # The recorded requests are in format 1, which a server now gets only when it is named.
        with mock.patch.dict(os.environ, STORYBOOK_PROMPT_TEMPLATE="format-1"):
            yield server
    finally:
        server.shutdown()
        server.server_close()


def _bind_server(port: int) -> ThreadingHTTPServer:
    """Bind `port`, retrying while a concurrent test process holds it."""
    deadline = time.monotonic() + BIND_TIMEOUT_SECONDS
    while True:
        try:
            return ThreadingHTTPServer(("127.0.0.1", port), _RequestHandler)
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                raise
            time.sleep(0.1)


class _RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        messages = [_format_message(message) for message in body["messages"]]
        self.server.requests.append({"seed": body["seed"], "messages": messages})
        self.server.authorization = self.headers["Authorization"]
        if "TRIGGER_HTTP_400" in messages[-1]:
            self.send_error(400)
            return
        delta = {"content": _generate_reply(messages[-1], body["seed"])}
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_):
        pass


def _format_message(message: dict) -> str:
    content = message["content"]
    text = content if isinstance(content, str) else "".join(map(_format_part, content))
    return f"{message['role']}: {text}"


def _format_part(part: dict) -> str:
    """Identify an image by its width, which is unique per photo and independent of the encoder."""
    if part["type"] == "text":
        return part["text"]
    jpeg = base64.b64decode(part["image_url"]["url"].partition(",")[2])
    return f"<image {Image.open(io.BytesIO(jpeg)).width}>"


def _generate_reply(prompt: str, seed: int) -> str:
    if "TRIGGER_EMPTY_REPLY" in prompt:
        return ""
    if match := re.match(r"user: <image (\d+)>(Say|Describe)", prompt):
        return f"A meadow with {match[1]} daisies."
    if "topic alone" in prompt:
        return "Outdoor adventure"
    if "Retell this" in prompt:
        numbers = re.findall(r"^Page (\d+): \.\.\.", prompt, re.MULTILINE)
        return "\n".join(["Title: Retold", *(f"Page {n}: We saw {n} owls." for n in numbers)])
    if "Version NUMBER" in prompt:
        return "Version 1: score 2, rank 2\nVersion 2: score 5, rank 1"
    if "Judge it strictly" in prompt:
        return "relevance: 2\nappeal: 1\ncoherence: 3\nsame_characters: 1\nending: 0"
    if seed % 5 == 0:
        return ""  # Causes a retry, so that retry seeds are recorded too.
    number = zlib.crc32(f"{seed} {prompt}".encode()) % 10_000
    return f"We came to stop {number}. There we counted {number + 1} birds."
