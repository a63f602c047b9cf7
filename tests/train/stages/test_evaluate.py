import json

import pytest

from storybook.errors import StorybookError
from tests.support.fake_models import FakeEngine
from tests.train.fake_teacher import CallbackEngine, install_engine
from tests.train.record_files import create_record, save_records
from train.data.records import read_records
from train.evaluation.rating_sheets import get_blind_id
from train.stages import evaluate


@pytest.fixture
def run_evaluation(tmp_path, monkeypatch):
    def run_stage(records, name="new", *, plots=False, **options):
        data, output = [save_records(tmp_path / "albums.jsonl", *records)], tmp_path / name
        with monkeypatch.context() as patch:
            if not plots:  # Plotting takes most of a run's time.
                patch.setattr("train.evaluation.report.save_plots", lambda *_: None)
            options.setdefault("metrics", ["text"])
            evaluate.run(evaluate.Options(data=data, output=output, **options))
        return json.loads((output / "report.json").read_text())

    return run_stage


@pytest.fixture
def writer(monkeypatch):
    return install_engine(monkeypatch, FakeEngine())


@pytest.fixture
def records(make_photos):
    images = make_photos(4)
    return [
        create_record("a", ["The image shows <b>a dog</b>.", "It ran"], images[:2], "Stored note."),
        create_record("a-same-images", ["We came to stop here.", "We left."], images[:2]),
        create_record("b", ["We swam.", "We slept."], images[2:]),
        create_record("invalid", ["Text."], ["missing.jpg"]),
    ]


def test_report_has_metrics_of_generated_and_reference_stories(run_evaluation, records, writer):
    report = run_evaluation(records, metrics=["text", "cider", "rouge-l"])
    reference, new = report["figures"]["reference"], report["figures"]["new"]
    assert report["albums"] == 2
    assert reference["caption_language"]["value"] == 0.25
    assert reference["whole_endings"]["value"] == 0.75
    assert (new["words_a_page"]["value"], new["whole_endings"]["value"]) == (10, 1)
    assert report["per_story"]["new"]["a"]["rouge_l"] > report["per_story"]["new"]["b"]["rouge_l"]
    assert any("missing.jpg" in note for note in report["remarks"])


def test_html_report_has_plots_and_escapes_text(run_evaluation, records, tmp_path):
    run_evaluation(records, write=False, plots=True)
    html = (tmp_path / "new/report.html").read_text()
    assert "&lt;b&gt;a dog" in html and "<b>a dog" not in html
    assert (tmp_path / "new/figures.png").stat().st_size > 5000


def test_prompts_exclude_reference_text_and_stored_notes(run_evaluation, records, writer):
    run_evaluation(records)
    assert "swam" not in repr(writer.requests) and "Stored note" not in repr(writer.requests)


def test_second_run_uses_cached_replies(run_evaluation, records, writer):
    run_evaluation(records)
    request_count = len(writer.requests)
    run_evaluation(records)
    assert len(writer.requests) == request_count > 0


def test_prediction_prompts_exclude_masked_images(run_evaluation, records, writer, tmp_path):
    run_evaluation(records[:1], shown=1, pages=3, kind="picture-book")
    (story,) = read_records([tmp_path / "new/stories.jsonl"])
    assert [bool(page.image) for page in story.pages] == [True, False, False]
    assert all(page.text and page.note for page in story.pages)
    prompts = repr(writer.requests)
    assert "photo1" not in prompts and "Stored note" not in prompts and "picture book" in prompts


def test_rating_sheet_hides_writers(run_evaluation, records, writer, tmp_path):
    run_evaluation(records, "base")
    html = (tmp_path / "base/sheet/sheet.html").read_text()
    assert "We swam." in html
    assert not any(identifier in html for identifier in ("base", "reference", "Tale", "A view of"))


def test_completed_rating_sheet_is_read_and_preserved(run_evaluation, records, writer, tmp_path):
    run_evaluation(records, "base")
    options = {"name": "rated", "write": False, "compare": [tmp_path / "base"]}
    run_evaluation(records, **options)
    (sheet,) = (tmp_path / "rated/sheet").glob("*.csv")
    blind_ids = [line.partition(",")[0] for line in sheet.read_text().splitlines()[1:]]
    reference_ids = set(map(get_blind_id, records))
    rows = [f"{key};{'2;0,5;1' if key in reference_ids else '3;3;3'}" for key in blind_ids]
    sheet.write_text("\r\n".join(["Story;Relevance;Appeal;Coherence", *rows]), "utf-8-sig")
    report = run_evaluation(records, **options, scores=[sheet])
    assert report["figures"]["reference"]["geometric_mean"]["value"] == pytest.approx(1)
    assert report["differences"]["base - reference"]["geometric_mean"]["low"] == pytest.approx(2)
    assert "3;3;3" in sheet.read_text()


def test_report_names_rating_that_matches_no_story(run_evaluation, records, tmp_path):
    rows = ["story,relevance,appeal,coherence", f"{get_blind_id(records[0])},1,1,1", "typo,2,2,2"]
    (tmp_path / "ratings.csv").write_text("\n".join(rows))
    report = run_evaluation(records, write=False, scores=[tmp_path / "ratings.csv"])
    assert "Ignored ratings whose id matches no story: 1, such as 'typo'." in report["remarks"]


def test_compared_file_with_duplicate_id_is_rejected(run_evaluation, records, tmp_path):
    stories = [create_record("a", ["One.", text]) for text in ("Two.", "Three.")]
    path = save_records(tmp_path / "other.jsonl", *stories)
    with pytest.raises(StorybookError, match="two different stories with the id a"):
        run_evaluation(records, write=False, compare=[path])


def test_judge_metric_counts_unparsable_replies(run_evaluation, records, monkeypatch):
    def respond(prompt):
        return "relevance: 2\nappeal: 2\ncoherence: 2" if "swam" in prompt else "Lovely!"

    judge = install_engine(monkeypatch, CallbackEngine(respond))
    report = run_evaluation(records, write=False, metrics=["judge"], judge="compact")
    assert report["figures"]["reference"]["geometric_mean"] == {"value": 2, "stories": 1}
    assert report["remarks"][-1].endswith("no usable marks: 1.")
    assert "photo0.png" in repr(judge.requests[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": ["judge"]}, "--judge"),
        ({"compare": ["other.jsonl"]}, "2 pages with text"),
        ({"compare": ["other.jsonl"] * 2}, "already in use"),
    ],
)
def test_invalid_options_fail_before_generation(
    run_evaluation, records, writer, tmp_path, monkeypatch, options, message
):
    monkeypatch.chdir(tmp_path)
    save_records(tmp_path / "other.jsonl", create_record("a", ["One page."]))
    with pytest.raises(StorybookError, match=message):
        run_evaluation(records, **options)
    assert not writer.requests


@pytest.mark.model
def test_real_encoder_ranks_matching_text_highest(
    run_evaluation, album, monkeypatch, real_writer, tmp_path
):
    install_engine(monkeypatch, real_writer)
    images = [album[0], album[0].parent.parent / "canyon-trip/01.jpg"]
    report = run_evaluation([create_record("a", ["", ""], images)])
    assert report["figures"]["new"]["whole_endings"]["value"] == 1
    (story,) = read_records([tmp_path / "new/stories.jsonl"])
    notes = [page.note for page in story.pages]
    paths = [
        save_records(tmp_path / f"{name}.jsonl", create_record("a", texts))
        for name, texts in {"swapped": notes[::-1], "unrelated": ["A pizza.", "A laptop."]}.items()
    ]
    options = {"write": False, "compare": paths, "metrics": ["page-match", "groovist"]}
    report = run_evaluation([create_record("a", notes, images)], **options)
    matching, swapped, unrelated = (scores["a"] for scores in report["per_story"].values())
    assert (matching["page_match"], swapped["page_match"]) == (1, 0)
    assert matching["groovist_style"] > unrelated["groovist_style"]
