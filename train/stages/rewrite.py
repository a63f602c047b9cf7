"""Stage `rewrite`: a teacher rewrites each story in more detail, with one passage per image.

With topics this is StoryLLaVA's TDNO (3.2.3). Without, it is LLaMS's sequence data enhancement.
"""

import logging
import re
from collections import defaultdict
from functools import partial

from pydantic import Field

from storybook.limits import MAX_TITLE_CHARACTERS
from storybook.settings import read_settings
from storybook.text import sanitize_prompt_text, split_words
from storybook.writer.engine import SamplingParams, create_user_message

from ..data.records import DEFAULT_AGES, Record, get_page_word_range, join_page_texts, replace_story
from ..data.results import MALFORMED, RecordResult, SkippedRecord, process_or_skip, save_results
from ..evaluation.metrics.text_checks import has_complete_ending
from ..inference.cached_engine import CachedEngine, load_cached_engine
from ..options import DataOptions, TeacherOptions

_STYLE_BY_KIND = {
    "story": 'a warm story, told as "we"',
    "picture-book": "a picture book for ages {ages}, about one hero with a name",
    "diary": 'a diary entry, told as "I", that invents no names, places or events',
}
_HEADING_PATTERN = re.compile(r"^[#\s]*(title|(?:page|picture) *\d{1,3}) *[:.]", re.I | re.M)
_TOKENS_PER_WORD = 3

logger = logging.getLogger(__name__)


class Options(DataOptions, TeacherOptions):
    use_topic: bool = True
    """Include each record's topic in the prompt (TDNO). If off, this is LLaMS's enhancement."""
    words_per_page: int | None = Field(default=None, ge=4, le=500)
    """The target page length. Default: the app's range for the kind of book."""
    temperature: float = Field(default=0.7, ge=0, le=2)


class LexicalStatistics:
    """The per-story means of the paper's Table 5, where "terms" counts distinct words."""

    def __init__(self) -> None:
        self._totals: defaultdict[str, float] = defaultdict(float)
        self._story_count = 0

    def add_record(self, record: Record) -> None:
        words = split_words(join_page_texts(record))
        self._story_count += 1
        self._totals["length"] += len(words)
        self._totals["type_token_ratio"] += len(set(words)) / len(words)
        self._totals["terms"] += len(set(words))

    def compute_means(self) -> dict[str, float]:
        return {name: round(total / self._story_count, 2) for name, total in self._totals.items()}


def run(options: Options) -> None:
    teacher = load_cached_engine(read_settings(), options, options.teacher, options.teacher_url)
    before, after = LexicalStatistics(), LexicalStatistics()

    def update_statistics(pair: tuple[Record, RecordResult]) -> RecordResult:
        original, result = pair
        if isinstance(result, Record):
            before.add_record(original)
            after.add_record(result)
        return result

    rewrite = partial(process_or_skip, partial(rewrite_record, teacher, options))
    pairs = teacher.map(lambda record: (record, rewrite(record)), options.read_records())
    save_results(
        map(update_statistics, pairs),
        options.output,
        lambda: {"before": before.compute_means(), "after": after.compute_means()},
    )
    for name, mean in before.compute_means().items():
        logger.info("%s: %s before, %s after.", name, mean, after.compute_means()[name])


def rewrite_record(teacher: CachedEngine, options: Options, record: Record) -> RecordResult:
    if not any(split_words(page.text) for page in record.pages):
        return SkippedRecord(record.id, "no story")
    if not all(page.caption or page.note for page in record.pages):
        return SkippedRecord(record.id, "no captions", "Run the captions stage first.")
    min_words, max_words = get_page_word_range(record)
    if options.words_per_page:
        min_words, max_words = options.words_per_page * 3 // 4, options.words_per_page * 5 // 4
    page_count = len(record.pages)
    max_tokens = (page_count * max_words + 20) * _TOKENS_PER_WORD
    story = teacher.generate_and_parse(
        [create_user_message(_build_prompt(record, min_words, max_words, options.use_topic))],
        SamplingParams(max_tokens, options.temperature, seed=options.seed),
        partial(parse_story, page_count=page_count),
    )
    if story is None:
        detail = f"No reply had a title and {page_count} complete passages."
        return SkippedRecord(record.id, MALFORMED, detail)
    title, *texts = story
    pages = zip(record.pages, texts, strict=True)
    return replace_story(record, title, (p.model_copy(update={"text": text}) for p, text in pages))


def parse_story(reply: str, page_count: int) -> list[str] | None:
    """Return [title, *texts], or None unless `reply` has exactly those, complete and in order."""
    _, *parts = _HEADING_PATTERN.split(reply.replace("*", ""))
    page_numbers = [int(re.sub(r"\D", "", heading) or 0) for heading in parts[::2]]
    if page_numbers != [*range(page_count + 1)]:
        return None
    # Text after a blank line is the teacher's commentary.
    title, *texts = (" ".join(re.split(r"\n\s*\n", p.strip())[0].split()) for p in parts[1::2])
    title = title.strip('"“”. ')
    is_valid = 0 < len(title) <= MAX_TITLE_CHARACTERS and all(map(has_complete_ending, texts))
    return [title, *texts] if is_valid and len(set(texts)) == page_count else None


def _build_prompt(record: Record, min_words: int, max_words: int, use_topic: bool) -> str:
    count = len(record.pages)
    lines = [
        f"Picture {page_number} shows: {sanitize_prompt_text(page.caption or page.note)}\n"
        f"Its storyline: {sanitize_prompt_text(page.text) or 'none'}\n"
        for page_number, page in enumerate(record.pages, start=1)
    ]
    fields = {
        "Topic": record.topic if use_topic else "",
        "About": record.hint,
        "Names to use": ", ".join(character.name for character in record.cast),
    }
    lines += [f"{label}: {sanitize_prompt_text(value)}" for label, value in fields.items() if value]
    style = _STYLE_BY_KIND[record.kind].format(ages=record.ages or DEFAULT_AGES)
    lines += [
        f"Retell this as {style}, in the past tense. Keep the storyline and its order. Give each "
        "page one or two concrete things from its own picture, lead on from the page before, and "
        "end the story on the last. Add nothing that the pictures contradict, and never mention "
        f"the pictures themselves. Write a short title and {count} pages, each one paragraph of "
        f"{min_words} to {max_words} words, in exactly this form:",
        "Title: ...",
        *(f"Page {page_number}: ..." for page_number in range(1, count + 1)),
    ]
    return "\n".join(lines)
