"""ServerEngine against a real llama-server on loopback, with SmolVLM-256M converted to GGUF."""

import shutil
import subprocess

import pytest

from storybook import Request, Settings, Studio
from storybook.pipeline.server_check import describe_test_image
from storybook.runtime.hub import download_model
from storybook.runtime.server_client import ServerClient
from storybook.runtime.server_errors import ContextOverflowError, ServerSettingsError
from storybook.writer.engine import SamplingParams, create_user_message, generate_text
from storybook.writer.server_engine import ServerEngine
from tests.support.gguf_conversion import convert_smolvlm
from tests.support.processes import find_free_port, is_listening, wait_until

KEY = "test-key"

pytestmark = [
    pytest.mark.model,
    pytest.mark.skipif(
        not shutil.which("llama-server"), reason="needs llama-server (conda-forge's llama.cpp)"
    ),
]


@pytest.fixture(scope="module")
def server_url(tmp_path_factory):
    directory, port = tmp_path_factory.mktemp("gguf"), find_free_port()
    source = download_model("HuggingFaceTB/SmolVLM-256M-Instruct", ["*.safetensors", "*.json"])
    convert_smolvlm(source, directory / "model.gguf", directory / "projector.gguf")
    command = ["llama-server", "--model", "model.gguf", "--mmproj", "projector.gguf"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--api-key", KEY, "--no-warmup"]
    command += ["--ctx-size", "2048", "--parallel", "1", "--threads", "1", "--flash-attn", "off"]
    with subprocess.Popen(command, cwd=directory) as process:
        try:
            wait_until(lambda: is_listening(port), 60)
            ServerClient(f"127.0.0.1:{port}", KEY).list_models()  # Retries while the model loads.
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()
    shutil.rmtree(directory)


def test_model_recognizes_test_image(server_url):
    assert "red" in describe_test_image(ServerEngine(server_url, key=KEY)).lower()


@pytest.mark.slow
def test_tell_completes_book_from_photo(server_url, album):
    studio = Studio(Settings(server_url=server_url, server_key=KEY, illustrator="none"))
    job = studio.tell(album[1:2], Request(kind="picture-book", ages="0-3", seed=1))
    book = job.result()
    assert book.finished
    assert not any("context length" in notice for notice in job.notices)


@pytest.mark.parametrize(
    ("key", "prompt", "error_type"),
    [("wrong", "Hello", ServerSettingsError), (KEY, "word " * 3000, ContextOverflowError)],
    ids=["wrong key", "long prompt"],
)
def test_failure_has_expected_type(server_url, key, prompt, error_type):
    engine = ServerEngine(server_url, "model.gguf", key)
    with pytest.raises(error_type):
        generate_text(engine, [create_user_message(prompt)], SamplingParams(8))
