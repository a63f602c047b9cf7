"""Stage `topics` (StoryLLaVA 3.2.2): builds a pool of topics, then assigns one to each story."""

import heapq
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from pydantic import Field

from storybook.settings import read_settings
from storybook.text import sanitize_prompt_text, split_words
from storybook.writer.engine import SamplingParams, create_user_message

from ..data.records import Record, join_page_texts
from ..data.results import RecordResult, SkippedRecord, process_or_skip, save_results
from ..inference.cached_engine import CachedEngine, load_cached_engine
from ..options import DataOptions, TeacherOptions

_MAX_TOPIC_WORDS = 5
_MAX_PROMPT_TOPICS = 60
_STOP_WORDS = frozenset(["a", "an", "and", "at", "in", "of", "the"])


class Options(DataOptions, TeacherOptions):
    examples: list[str] = Field(default=["Family celebration", "Outdoor adventure", "Friendship"])
    """Example topics, which set the granularity."""
    sample: int = Field(default=1000, ge=1)
    """The number of randomly sampled stories from which the pool is built."""
    min_count: int = Field(default=2, ge=1)
    """The minimum number of sampled stories that a topic needs to enter the pool."""
    assigner: str | None = None
    """A cheaper model that assigns the topics instead of the teacher."""
    assigner_url: str | None = None
    """The assigner's server. By default the assigner runs locally."""


def run(options: Options) -> None:
    load_engine = partial(load_cached_engine, read_settings(), options)
    teacher = assigner = load_engine(options.teacher, options.teacher_url)
    if options.assigner or options.assigner_url:
        assigner = load_engine(options.assigner, options.assigner_url)
    sampled_stories = heapq.nsmallest(
        options.sample,
        filter(None, map(_get_story_text, options.read_records())),
        key=lambda story: zlib.crc32(f"{options.seed} {story}".encode()),
    )
    proposed_counts = propose_topics(teacher, sampled_stories, options.examples)
    merged_counts = merge_topics(teacher, proposed_counts)
    pool = [topic for topic, count in merged_counts.most_common() if count >= options.min_count]
    assigned_counts: Counter[str] = Counter()

    def add_topic(record: Record) -> RecordResult:
        if not (story := _get_story_text(record)):
            return SkippedRecord(record.id, "no story")
        topic = assign_topic(assigner, story, pool)
        if not (topic := topic or _generate_topic(assigner, story, options.examples)):
            return SkippedRecord(record.id, "no topic", "No reply contained a valid topic.")
        return record.model_copy(update={"topic": topic})

    def count_topic(result: RecordResult) -> RecordResult:
        if isinstance(result, Record):
            assigned_counts[result.topic] += 1
        return result

    save_results(
        map(count_topic, assigner.map(partial(process_or_skip, add_topic), options.read_records())),
        options.output,
        lambda: {
            "proposed": len(proposed_counts),
            "after_merging": len(merged_counts),
            "pool": {topic: assigned_counts[topic] for topic in pool},
            "outside_the_pool": sum(n for topic, n in assigned_counts.items() if topic not in pool),
        },
    )


def propose_topics(
    engine: CachedEngine, stories: Iterable[str], examples: Sequence[str]
) -> Counter[str]:
    """Count one generated topic per story. Prompts list the earlier topics, to encourage reuse."""
    counts: Counter[str] = Counter()
    for story in stories:
        frequent_topics = [topic for topic, _ in counts.most_common(_MAX_PROMPT_TOPICS)]
        if topic := _generate_topic(engine, story, dict.fromkeys([*examples, *frequent_topics])):
            counts[topic] += 1
    return counts


def merge_topics(engine: CachedEngine, counts: Counter[str]) -> Counter[str]:
    """Merge each topic into a more frequent one with the same stems or, per `engine`, meaning."""
    merged: Counter[str] = Counter()
    for topic, count in counts.most_common():
        match = next((other for other in merged if _get_stems(other) == _get_stems(topic)), None)
        question = f'Which of these topics means the same as "{topic}"?'
        merged[match or _select_topic(engine, question, list(merged)) or topic] += count
    return merged


def assign_topic(engine: CachedEngine, story: str, pool: Sequence[str]) -> str | None:
    question = f"Story: {story}\n\nWhich of these topics fits the story best?"
    return _select_topic(engine, question, pool)


def parse_topic(reply: str) -> str | None:
    topic = _extract_label(reply).capitalize()
    return topic if 1 <= len(split_words(topic)) <= _MAX_TOPIC_WORDS and topic != "None" else None


def _select_topic(engine: CachedEngine, question: str, topics: Sequence[str]) -> str | None:
    if not topics:
        return None
    choices = {_get_stems("none"): ""} | {_get_stems(topic): topic for topic in topics}
    listing = "\n".join(topics)
    prompt = f'{question}\n{listing}\n\nReply with that topic alone, or "none" if there is none.'
    topic = _query_model(engine, prompt, lambda text: choices.get(_get_stems(_extract_label(text))))
    return topic or None


def _generate_topic(engine: CachedEngine, story: str, examples: Iterable[str]) -> str | None:
    prompt = (
        f"Story: {story}\n\nTopics so far: {'; '.join(map(sanitize_prompt_text, examples))}.\n"
        "Name this story's topic in one to four words. Reuse a topic if one fits. Otherwise make "
        "a new one, as broad as those, with no names in it. Reply with the topic alone."
    )
    return _query_model(engine, prompt, parse_topic)


def _query_model(
    engine: CachedEngine, prompt: str, parse: Callable[[str], str | None]
) -> str | None:
    return engine.generate_and_parse([create_user_message(prompt)], SamplingParams(24), parse)


def _extract_label(reply: str) -> str:
    line = reply.strip().partition("\n")[0].rpartition(":")[2]
    return sanitize_prompt_text(re.sub(r"^[\W\d_]+|[\W_]+$", "", line))


def _get_stems(topic: str) -> frozenset[str]:
    return frozenset(w.removesuffix("s") for w in split_words(topic) if w not in _STOP_WORDS)


def _get_story_text(record: Record) -> str:
    return sanitize_prompt_text(join_page_texts(record))
