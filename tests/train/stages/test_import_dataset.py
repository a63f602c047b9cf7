import csv
import json
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from storybook.book import Book, Character, Page, Request
from storybook.errors import StorybookError
from tests.train.record_files import read_stage_output
from train.data.datasets import lcs
from train.data.datasets.dataset_source import DatasetSource
from train.stages import import_dataset


@pytest.fixture
def run_import(tmp_path):
    def run_stage(dataset, source, **options):
        output = tmp_path / "out" / "records.jsonl"
        import_dataset.run(
            import_dataset.Options(dataset=dataset, source=source, output=output, **options)
        )
        return read_stage_output(output)

    return run_stage


def save_image(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (32, 32), "red").save(path)
    return path


def create_lcs_entry(index):
    turns = [{"from": "human", "value": "<image>\nSay."}, {"from": "gpt", "value": f"cat {index}"}]
    return {"id": str(index), "image": f"0/{index}.jpg", "conversations": turns}


def get_frame_values(record):
    return [Image.open(page.image).getpixel((0, 0))[0] for page in record.pages]


def test_vist_imports_real_sample(run_import, shared_data):
    records, report = run_import(
        "vist", shared_data / "vist-format/sis/test.story-in-sequence.json"
    )
    assert report == {"records": 33, "left_out": {"missing picture": 41}}
    story = next(record for record in records if record.id == "vist-45735")
    assert story.pages[0].text == "I went to see a play about relationships."
    assert story.pages[4].image.endswith("18062772999.jpg")


def test_vist_sorts_pages_and_skips_incomplete_stories(run_import, tmp_path):
    annotations = [
        [
            {
                "story_id": story,
                "album_id": "a",
                "photo_flickr_id": str(page_index),
                "worker_arranged_photo_order": page_index,
                "original_text": f"Text {page_index}. ",
            }
        ]
        for story, page_indices in {"1": [1, 0, 2, 4, 3], "2": [0]}.items()
        for page_index in page_indices
    ]
    for page_index in range(5):
        save_image(tmp_path / "images/val" / f"{page_index}.{'png' if page_index else 'gif'}")
    path = tmp_path / "val.story-in-sequence.json"
    path.write_text(json.dumps({"images": [], "annotations": annotations}), "utf-8-sig")
    (story,), report = run_import("vist", path)
    assert [page.text for page in story.pages] == [f"Text {page_index}." for page_index in range(5)]
    assert report["left_out"] == {"malformed": 1}


def test_vwp_imports_only_images_with_text(run_import, tmp_path):
    row = {"scene_full_id": "tt1_2", "char0": "Jack", "char1": "Rose", "split": "train"}
    for index, text in enumerate(["Jack ran,\nfast.", "{}", "He sat."]):
        save_image(tmp_path / "images/tt1_2" / f"{index}.jpg")
        row |= {f"link{index}": f"https://example.org/VST/tt1_2/{index}.jpg", f"text{index}": text}
    with (tmp_path / "vwp.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([row, row.values(), (row | {"split": "test"}).values()])
    (story,), _ = run_import("vwp", tmp_path / "vwp.csv")
    assert [(page.image[-5:], page.text) for page in story.pages] == [
        ("0.jpg", "Jack ran, fast."),
        ("2.jpg", "He sat."),
    ]
    assert [member.name for member in story.cast] == ["Jack"]


def test_pororo_extracts_middle_frame_of_each_clip(run_import, tmp_path):
    names = [f"Pororo_1/ep1/{index}" for index in range(7)]
    (tmp_path / "Pororo_1/ep1").mkdir(parents=True)
    for index, name in enumerate(names[:6]):
        frames = np.zeros((24, 8, 3), np.uint8)
        frames[8:16] = index + 1
        Image.fromarray(frames).save(tmp_path / f"{name}.png")
    file_names = np.array([f"{name}.png".encode() for name in names])
    np.save(tmp_path / "descriptions.npy", {name: [f"Clip {name[-1]}.", "Or."] for name in names})
    np.save(tmp_path / "img_cache4.npy", file_names[:3])
    np.save(
        tmp_path / "following_cache4.npy", [file_names[start : start + 4] for start in (1, 2, 3)]
    )
    splits = np.array([np.array([1, 2]), np.array([0]), np.array([], int)], object)
    np.save(tmp_path / "train_seen_unseen_ids.npy", splits)
    (story,), report = run_import("pororo", tmp_path)
    assert get_frame_values(story) == [2, 3, 4, 5, 6]
    assert story.pages[0].text == "Clip 1."
    assert report["left_out"] == {"missing picture": 1}
    assert get_frame_values(run_import("pororo", tmp_path, split="val")[0][0]) == [1, 2, 3, 4, 5]


def test_flintstones_stories_do_not_span_episodes(run_import, tmp_path):
    names = [f"s_01_e_0{1 + index // 6}_shot_00{index}_00{index}" for index in range(9)]
    (tmp_path / "video_frames").mkdir()
    for index, name in enumerate(names):
        np.save(tmp_path / "video_frames" / name, np.full((3, 8, 8, 3), index, np.uint8))
    (tmp_path / "video_frames" / f"{names[5]}.npy").write_bytes(b"truncated")
    annotations = [{"globalID": name, "description": "Fred talks."} for name in names]
    (tmp_path / "flintstones_annotations_v1-0.json").write_text(json.dumps(annotations))
    splits = {"train": names[::-1], "val": [], "test": []}
    (tmp_path / "train-val-test_split.json").write_text(json.dumps(splits))
    (story,), report = run_import("flintstones", tmp_path)
    assert get_frame_values(story) == [0, 1, 2, 3, 4]
    assert report["left_out"] == {"broken picture": 1}


def test_limit_counts_only_records_with_valid_images(run_import, tmp_path, album):
    for index in (2, 3, 4):
        save_image(tmp_path / f"images/0/{index}.jpg")
    (tmp_path / "images/0/1.jpg").write_bytes(album[0].read_bytes()[:20_000])
    (tmp_path / "lcs.json").write_text(json.dumps([create_lcs_entry(index) for index in range(5)]))
    records, report = run_import("lcs", tmp_path / "lcs.json", limit=2)
    assert [record.pages[0].note for record in records] == ["cat 2", "cat 3"]
    assert report["left_out"] == {"missing picture": 1, "broken picture": 1}
    assert "1.jpg" in (tmp_path / "out/records.left-out.jsonl").read_text()


def test_lcs_peak_memory_is_independent_of_file_size(tmp_path):
    source = DatasetSource(tmp_path / "lcs.json", None, "train", tmp_path, 0)
    peaks = []
    for count in (1000, 8000):
        (tmp_path / "lcs.json").write_text(json.dumps([*map(create_lcs_entry, range(count))]))
        tracemalloc.start()
        assert sum(1 for _ in lcs.load_records(source)) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 3 * peaks[0]


@pytest.mark.parametrize("dataset", ["vist", "vwp", "lcs"])
@pytest.mark.parametrize("content", [b"", b"{}", b'[{"id": 1', b"\xff\xfe[\0", b"[3]"])
def test_invalid_source_is_reported_and_output_is_preserved(run_import, tmp_path, dataset, content):
    (tmp_path / "invalid").write_bytes(content)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/records.jsonl").write_text("previous")
    with pytest.raises(StorybookError, match="invalid"):
        run_import(dataset, tmp_path / "invalid")
    assert (tmp_path / "out/records.jsonl").read_text() == "previous"


def test_albums_imports_nested_directories_and_story_files(run_import, tmp_path):
    root = tmp_path / "albums"
    for name in (
        "a/10.JPG",
        "a/9.png",
        "b/é ü/1.jpg",
        "mismatch/1.jpg",
        "excluded/1.jpg",
        ".git/1.jpg",
    ):
        save_image(root / name)
    story = {"title": "Tëa", "passages": ["Nine.", "Ten."], "kind": "picture-book", "credit": "Me."}
    (root / "a/story.json").write_text(json.dumps(story, ensure_ascii=False), "utf-8-sig")
    (root / "mismatch/story.json").write_text(json.dumps(story))
    (root / "index.json").write_text('[{"folder": "a", "group": 7}]')
    (with_text, without_text), report = run_import("albums", root, exclude=["excluded*"])
    assert (with_text.title, with_text.kind, with_text.group) == ("Tëa", "picture-book", "albums-7")
    assert [(page.image[-5:], page.text) for page in with_text.pages] == [
        ("9.png", "Nine."),
        ("0.JPG", "Ten."),
    ]
    assert (without_text.id, without_text.pages[0].text) == ("b/é ü", "")
    assert report["left_out"] == {"malformed": 1}


def test_library_imports_only_finished_undeleted_books(run_import, library, make_photos):
    photo = library.pictures.add_photo(make_photos(1)[0]).but(description="A wall.")
    request = Request(kind="diary", cast=(Character(name="Ana", picture=photo),))
    pages = (Page(text="Mine.", author="user", picture=photo),)
    library.add(Book(title="Day", request=request, pages=pages))
    library.add(Book(title="Unfinished", pages=(Page(),)))
    library.delete(library.add(Book(title="Deleted", pages=pages)).id)
    (book,), report = run_import("library", None)
    assert (book.kind, book.written_by, book.pages[0].note) == ("diary", "person", "A wall.")
    assert book.cast == (Character(name="Ana"),)
    assert report["left_out"] == {"unfinished": 1}
