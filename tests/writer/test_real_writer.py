import pytest
import torch

from storybook import Book, Page, Picture, Request, Settings, Studio
from storybook.pipeline.model_provider import ModelProvider
from storybook.runtime.hub import download_model
from storybook.text import split_sentences
from storybook.writer import prompts
from storybook.writer.loader import MODEL_FILES, load_local_engine, load_model
from storybook.writer.prompt_encoder import PromptEncoder

pytestmark = pytest.mark.model


def test_tell_generates_story_determined_by_seed(real_studio, album):
    book, other_book, repeated_book = (
        real_studio.tell(album[1:4], Request(seed=seed)).result() for seed in (1, 2, 1)
    )
    texts = [page.text for page in book.pages]
    assert book.title
    assert len(set(texts)) == 3
    assert all(split_sentences(text)[1] == "" for text in texts)
    assert all("bear" in page.description.lower() for page in book.pages[::2])
    assert repeated_book.title == book.title
    assert [page.text for page in repeated_book.pages] == texts
    assert [page.text for page in other_book.pages] != texts


def test_pages_predicted_from_one_photo_can_be_rewritten(real_studio, album):
    request = Request(mode="predict", pages=3, kind="picture-book", illustrate=False, seed=3)
    book = real_studio.tell(album[1:2], request).result()
    assert all(page.text and page.scene for page in book.pages[1:])
    rewritten = real_studio.rewrite(book.id, book.pages[1].id, "Add some dialogue.").result()
    assert rewritten.pages[1].text != book.pages[1].text


@pytest.mark.parametrize("page_index", [11, 95])
def test_longest_prompt_fits_context(real_writer, album, page_index):
    caption = "A small brown bear cub climbs over a fallen log beside a tall red rock wall. " * 2
    picture = Picture(id="0" * 64, width=1, height=1, description=caption)
    pages = tuple(Page(text=caption * 4, picture=picture) for _ in range(100))
    book = Book(title="Bears", pages=pages, request=Request(hint="bears " * 160))
    prompt = prompts.PromptBuilder(book, lambda _: album[1]).build_page_prompt(page_index)
    assert len(real_writer.encoder.encode(prompt).ids) + 480 < 8192


def test_int4_image_features_match_unmodified_vision_tower(real_writer, album):
    directory = download_model(real_writer.info.model, MODEL_FILES)
    model = load_model(directory, torch.device("cpu"), dtype=torch.float32)
    expected = PromptEncoder(model, real_writer.encoder.processor).encode_image(album[0]).features
    features = real_writer.encoder.encode_image(album[0]).features.float()
    assert torch.cosine_similarity(features, expected).mean() > 0.99


@pytest.mark.parametrize(
    "writer", ["HuggingFaceTB/SmolLM2-135M-Instruct", pytest.param("duo", marks=pytest.mark.slow)]
)
def test_text_only_writer_generates_story_from_captions(writer, album):
    engine = load_local_engine(Settings(writer=writer), fall_back=False)
    studio = Studio(models=ModelProvider(Settings(), lambda _: engine))
    book = studio.tell(album[1:4:2], Request(seed=1)).result()
    assert all("bear" in page.description.lower() for page in book.pages)
    assert "bear" in " ".join(page.text for page in book.pages).lower()
    assert all(split_sentences(page.text)[1] == "" for page in book.pages)
    assert engine.info.storyllava == (writer == "duo")
