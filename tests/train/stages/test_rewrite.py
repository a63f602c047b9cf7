import pytest
from hypothesis import given
from hypothesis import strategies as st

from storybook.errors import StorybookError
from tests.train.fake_teacher import CallbackEngine, install_engine
from tests.train.record_files import create_record, run_stage
from train.stages import rewrite
from train.stages.rewrite import parse_story

REPLY = "Title: The Walk\nPage 1: We set off in the rain.\nPage 2: We came home, and we slept."
RECORD = create_record("a", ["Out we went.", "We went <eos>."], note="A wet lane.", topic="Weather")


@pytest.fixture
def teacher(monkeypatch):
    def respond(prompt):
        if "Long" in prompt:
            raise StorybookError("This is too long.")
        return REPLY if "Out" in prompt else REPLY.partition("\nPage 2")[0]

    return install_engine(monkeypatch, CallbackEngine(respond))


def test_run_counts_skipped_records_by_reason(tmp_path, teacher):
    invalid_records = [
        create_record("truncated-reply", ["One.", "Two."], note="A lane."),
        create_record("rejected", ["Long."], note="A lane."),
        create_record("no-note", ["One."]),
    ]
    (record,), report = run_stage(rewrite, tmp_path, [RECORD, *invalid_records])
    assert (record.title, record.pages[1].text) == ("The Walk", "We came home, and we slept.")
    assert report["left_out"] == {"malformed": 1, "failed": 1, "no captions": 1}


def test_run_reports_lexical_statistics(tmp_path, teacher):
    _, report = run_stage(rewrite, tmp_path, [RECORD])
    assert report["before"] == {"length": 6, "type_token_ratio": 0.67, "terms": 4}
    assert report["after"] == {"length": 12, "type_token_ratio": 0.83, "terms": 10}


@pytest.mark.parametrize("use_topic", [True, False])
def test_prompt_contains_sanitized_fields(tmp_path, teacher, use_topic):
    run_stage(rewrite, tmp_path, [RECORD], use_topic=use_topic)
    prompt = teacher.requests[0][0].parts[0]
    assert "A wet lane." in prompt and "<eos>" not in prompt
    assert ("Weather" in prompt) == use_topic


@pytest.mark.parametrize(
    "reply",
    [
        REPLY[:-1],
        REPLY.replace("Page 2", "Page 3"),
        REPLY.replace("Title: The Walk", ""),
        f"{REPLY}\nPage 3: More.",
        "Title: T\nPage 1: Same.\nPage 2: Same.",
    ],
)
def test_parse_story_rejects_malformed_reply(reply):
    assert parse_story(reply, 2) is None


@given(
    st.lists(st.from_regex(r"[A-Z][a-z ,]{1,20}[a-z][!?]", fullmatch=True), min_size=1),
    st.sampled_from(["Page {}: ", "**Page {}:** ", "\n## PAGE {}.\r\n"]),
)
def test_parse_story_ignores_markdown_and_commentary(texts, heading):
    texts = list(dict.fromkeys(" ".join(text.split()) for text in texts))
    pages = "\n".join(heading.format(number) + text for number, text in enumerate(texts, 1))
    reply = f'Sure!\n\n**Title:** "Tea"\n{pages}\n\nI hope you like it.'
    assert parse_story(reply, len(texts)) == ["Tea", *texts]


@given(st.text())
def test_parse_story_returns_title_and_pages_or_none(reply):
    story = parse_story(reply, 1)
    assert story is None or len(story) == 2
