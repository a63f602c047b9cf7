import io
from dataclasses import replace

import pytest
from PIL import Image

from storybook import Request, Settings, Studio
from storybook.errors import StorybookError
from storybook.illustrator.interface import CharacterReference, IllustrationRequest
from storybook.illustrator.server_illustrator import ServerIllustrator
from storybook.pipeline.model_provider import ModelProvider
from tests.support.mock_openai_server import MockResponse, build_error, run_mock_server
from tests.support.mock_services import ILLUSTRATION_COLOR, respond_as_openai_images

TEXT_REQUEST = IllustrationRequest("page", "A dog on a beach", "crayon", 1, ())


@pytest.fixture
def server():
    with run_mock_server(respond_as_openai_images) as server:
        yield server


def test_studio_draws_predicted_page_through_server(server, engine, album):
    settings = Settings(image_server_url=server.url, image_server_model="m", image_server_key="k")
    studio = Studio(models=ModelProvider(settings, lambda _: engine))
    book = studio.tell(album[:1], Request(mode="predict", pages=2)).result()
    with Image.open(studio.library.pictures.get_path(book.pages[1].picture)) as image:
        assert image.getpixel((0, 0)) == pytest.approx(ILLUSTRATION_COLOR, abs=3)
    assert server.requests[-1].headers["Authorization"] == "Bearer k"


def test_request_has_cast_and_book_images_without_metadata(server, make_photos, tmp_path):
    exif = Image.Exif()
    exif[0x010F] = "Private camera"
    Image.new("RGB", (32, 32)).save(cast_path := tmp_path / "dog.jpg", exif=exif)
    cast = (CharacterReference("Biscuit", "a terrier", cast_path),)
    request = replace(TEXT_REQUEST, cast=cast, references=tuple(make_photos(2)))
    ServerIllustrator(server.url, "model").draw(request)
    fields = server.requests[-1].fields
    assert server.requests[-1].path == "/v1/images/edits"
    sizes = [Image.open(io.BytesIO(content)).size for content in fields["files"]]
    assert sizes == [(32, 32), (64, 48), (64, 48)]
    assert "Biscuit" in fields["prompt"]
    assert b"Private camera" not in server.requests[-1].body


def test_rejected_parameters_are_remembered(server):
    illustrator = ServerIllustrator(server.url, "model")
    illustrator.draw(TEXT_REQUEST)
    server.requests.clear()
    illustrator.draw(TEXT_REQUEST)
    assert [request.path for request in server.requests] == ["/v1/images/generations"]


def test_server_without_edits_draws_from_text_and_refuses_redraw(server, album):
    def respond(request):
        is_edit = request.path.endswith("edits")
        return build_error("Not found", 404) if is_edit else respond_as_openai_images(request)

    server.respond = respond
    illustrator = ServerIllustrator(server.url, "model")
    illustrator.draw(replace(TEXT_REQUEST, references=(album[0],)))
    assert "image 1" not in server.requests[-1].fields["prompt"].lower()
    with pytest.raises(StorybookError, match="cannot redraw"):
        illustrator.draw(replace(TEXT_REQUEST, original=album[0]))


@pytest.mark.parametrize("item", [{"b64_json": "bm90IGFuIGltYWdl"}, {"b64_json": "A"}, {}])
def test_invalid_response_raises_and_link_is_not_downloaded(server, item):
    server.respond = lambda _: MockResponse({"data": [item | {"url": f"http://{server.url}/a"}]})
    with pytest.raises(StorybookError, match="returned"):
        ServerIllustrator(server.url, "model").draw(TEXT_REQUEST)
    assert len(server.requests) == 1
