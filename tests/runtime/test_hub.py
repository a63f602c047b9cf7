"""Downloads from a mock model hub on loopback."""

import hashlib
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.processes import ROOT

WEIGHTS = bytes(range(256)) * 100_000
COMMIT_HASH = "c" * 40
# huggingface_hub reads HF_ENDPOINT at import, so each download runs in a new process.
DOWNLOAD_SCRIPT = """
from storybook.jobs.job import Job
from storybook.runtime.hub import download_model
job = Job(lambda: download_model("org/tiny", ["*.safetensors"]))
job.run()
print(*(event.label for event in job), job.result(), sep="\\n")
"""


@pytest.fixture
def hub():
    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_headers(WEIGHTS)

        def do_GET(self):
            file = {"type": "file", "path": "model.safetensors", "oid": "0" * 40}
            if server.disconnects:
                return None
            if "/tree/" in self.path:
                body = json.dumps([{**file, "size": len(WEIGHTS)}]).encode()
            elif "/api/" in self.path:
                siblings = [{"rfilename": file["path"]}]
                model_info = {"id": "org/tiny", "sha": COMMIT_HASH, "siblings": siblings}
                body = json.dumps(model_info).encode()
            elif server.denies_files:
                return self.send_error(403)
            else:
                body = WEIGHTS
            self.send_headers(body)
            return self.wfile.write(body)

        def send_headers(self, body):
            server.request_count += 1
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("X-Repo-Commit", COMMIT_HASH)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.denies_files, server.disconnects, server.request_count = False, False, 0
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def run_download(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    command = [sys.executable, "-c", DOWNLOAD_SCRIPT]
    return lambda: subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def test_download_reports_byte_progress_after_failed_attempt(hub, run_download):
    hub.denies_files = True
    error_line = run_download().stderr.splitlines()[-1]
    assert "DownloadError: org/tiny could not be downloaded" in error_line
    assert "HTTP 403" in error_line
    hub.denies_files = False
    *labels, _ = run_download().stdout.splitlines()
    assert labels[0].endswith(": 0 of 26 MB")
    assert labels[-1].endswith(": 26 of 26 MB")
    assert len(set(labels)) > 2


def test_download_reports_connection_failure(hub, run_download):
    hub.disconnects = True
    assert run_download().stderr.endswith("there is no connection to the model hub.\n")


def test_cached_model_needs_no_request(hub, run_download):
    directory = run_download().stdout.splitlines()[-1]
    hub.request_count = 0
    assert run_download().stdout.strip() == directory
    assert hub.request_count == 0


def test_weights_are_downloaded_when_only_config_is_cached(run_download, tmp_path):
    snapshot = tmp_path / "hub/models--org--tiny/snapshots" / COMMIT_HASH
    for name, content in {"config.json": "{}", "../../refs/main": COMMIT_HASH}.items():
        (snapshot / name).parent.mkdir(parents=True, exist_ok=True)
        (snapshot / name).write_text(content)
    run_download()
    assert (snapshot / "model.safetensors").read_bytes() == WEIGHTS
