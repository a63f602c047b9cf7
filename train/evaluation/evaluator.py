"""Computes metrics on every writer's stories, and records the method of each."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

from tqdm import tqdm

from storybook.errors import StorybookError

from ..data.records import Record, get_page_word_range, join_page_texts
from ..inference.cached_engine import CachedEngine
from .albums import REFERENCE_WRITER, Album
from .bootstrap import Score, compute_paired_differences, summarize_scores
from .llm_judge import Ratings, rate_story
from .metrics.grounding import CLIP_SCORE_SCALE, compute_groovist
from .metrics.noun_phrases import extract_noun_phrases
from .metrics.reference_overlap import OverlapMetric, compute_overlap, normalize_text
from .metrics.text_metrics import compute_page_metrics, compute_story_metrics
from .rating_sheets import get_blind_id, read_ratings


class Evaluator:
    """The `add_*` methods import their models lazily, so text metrics do not load torch."""

    def __init__(self, albums: Sequence[Album], device_name: str, notes: Sequence[str]) -> None:
        self._albums, self._device_name, self._notes = albums, device_name, list(notes)
        self._scores: dict[str, dict[str, dict[str, Score]]] = defaultdict(dict)
        self._corpus_scores: dict[tuple[str, str], float] = {}
        for _, writer, story in self._iterate_stories():
            self._scores[writer][story.id] = {}

    def build_report(self) -> dict[str, Any]:
        table = {writer: summarize_scores(scores) for writer, scores in self._scores.items()}
        for (writer, metric), value in self._corpus_scores.items():
            table[writer][metric] = {"value": value, "stories": table[writer][metric]["stories"]}
        return {
            "albums": len(self._albums),
            "figures": table,
            "differences": {
                f"{second} - {first}": compute_paired_differences(
                    self._scores[second], self._scores[first]
                )
                for first, second in combinations(self._scores, 2)
            },
            "remarks": self._notes,
            "per_story": {
                writer: {key: {m: s.value for m, s in row.items()} for key, row in scores.items()}
                for writer, scores in self._scores.items()
            },
        }

    def add_text_metrics(self) -> None:
        for _, writer, story in self._iterate_stories():
            texts, names = [page.text for page in story.pages], [c.name for c in story.cast]
            self._set_scores(writer, story.id, compute_story_metrics(join_page_texts(story), names))
            page_metrics = compute_page_metrics(texts, *get_page_word_range(story))
            self._set_scores(writer, story.id, page_metrics, weight=len(texts))

    def add_overlap(self, metric: OverlapMetric) -> None:
        albums = [album for album in self._albums if album.references]
        references = {a.record.id: [*map(normalize_text, a.references)] for a in albums}
        for writer in self._scores.keys() - {REFERENCE_WRITER}:
            stories = [album.stories[writer] for album in albums if writer in album.stories]
            if texts := {story.id: normalize_text(join_page_texts(story)) for story in stories}:
                corpus_score, story_scores = compute_overlap(metric, texts, references)
                for album_id, value in story_scores.items():
                    self._set_scores(writer, album_id, {metric: value})
                if metric == "meteor":  # METEOR pools its counts, so it is not a mean over stories.
                    self._corpus_scores[writer, metric] = corpus_score
        self._notes.append(f"{metric}: against the references of {len(references)} albums.")

    def add_page_match(self, model_id: str) -> None:
        from .metrics.image_text_similarity import ImageTextEncoder, compute_page_match

        encoder = ImageTextEncoder(model_id, self._device_name)
        for album in tqdm(self._albums, "Page-match", disable=None):
            if len(album.image_paths) > 1 and album.stories:
                image_embeddings = encoder.embed_images([*album.image_paths.values()])
                for writer, story in album.stories.items():
                    texts = [story.pages[index].text for index in album.image_paths]
                    accuracy = compute_page_match(encoder.embed_texts(texts), image_embeddings)
                    self._set_scores(writer, story.id, {"page_match": accuracy}, weight=len(texts))
        self._notes.append(f"page_match: by {model_id}.")

    def add_grounding(
        self, model_id: str, threshold: float | None, concreteness: Mapping[str, float]
    ) -> None:
        from .metrics.image_text_similarity import ImageTextEncoder

        encoder = ImageTextEncoder(model_id, self._device_name)
        similarities: dict[tuple[str, str], dict[str, float]] = {}
        for album in tqdm([a for a in self._albums if a.image_paths], "Grounding", disable=None):
            region_embeddings = encoder.embed_regions([*album.image_paths.values()])
            for writer, story in album.stories.items():
                noun_phrases = extract_noun_phrases(join_page_texts(story))
                if phrases := sorted({phrase.text.lower() for phrase in noun_phrases}):
                    maxima = (encoder.embed_texts(phrases) @ region_embeddings.T).amax(1).tolist()
                    similarities[writer, story.id] = dict(zip(phrases, maxima, strict=True))
        if threshold is None:
            values = [value for row in similarities.values() for value in row.values()]
            threshold = CLIP_SCORE_SCALE * fmean(values or [0])
        for (writer, album_id), row in similarities.items():
            score = compute_groovist(row, threshold, concreteness)
            self._set_scores(writer, album_id, {"groovist_style": score})
        self._notes.append(
            f"groovist_style: {model_id} on five fixed crops, threshold {threshold:.4f}, "
            f"{'with' if concreteness else 'without'} concreteness weights. Not comparable with "
            "published GROOViST."
        )

    def add_coherence(self, model_id: str, checkpoint: Path | None) -> None:
        from .metrics.coherence import CoherenceScorer

        scorer = CoherenceScorer(model_id, self._device_name, checkpoint)
        metric = "rovist_c" if checkpoint else "rovist_c_style"
        for _, writer, story in tqdm(self._iterate_stories(), "Coherence", disable=None):
            if (value := scorer.score_story(join_page_texts(story))) is not None:
                self._set_scores(writer, story.id, {metric: value})
        fallback = f"{model_id}'s next-sentence head. Not comparable with published RoViST-C"
        self._notes.append(f"{metric}: by {checkpoint.name if checkpoint else fallback}.")

    def add_model_ratings(self, judge: CachedEngine, *, use_images: bool) -> None:
        def rate_entry(entry: tuple[Album, str, Record]) -> tuple[str, Ratings | None]:
            album, _, story = entry
            return get_blind_id(story), rate_story(judge, album, story, use_images=use_images)

        results = tqdm(judge.map(rate_entry, self._iterate_stories()), "Judging", disable=None)
        source = "pictures" if use_images else "captions"
        self._add_ratings(dict(results), f"Model-judged by {judge.info.model}, from the {source}")

    def add_sheet_ratings(self, paths: Sequence[Path]) -> None:
        ratings = read_ratings(paths)
        blind_ids = {get_blind_id(story) for _, _, story in self._iterate_stories()}
        if blind_ids.isdisjoint(ratings):
            raise StorybookError(f"{paths[0]} has no ratings for any of these stories.")
        if unknown_ids := [blind_id for blind_id in ratings if blind_id not in blind_ids]:
            self._notes.append(
                f"Ignored ratings whose id matches no story: {len(unknown_ids)}, "
                f"such as {unknown_ids[0]!r}."
            )
        self._add_ratings(ratings, f"Judged blind in {', '.join(path.name for path in paths)}")

    def _add_ratings(self, ratings: Mapping[str, Ratings | None], method: str) -> None:
        unrated_count = 0
        for _, writer, story in self._iterate_stories():
            story_ratings = ratings.get(get_blind_id(story)) or {}
            self._set_scores(writer, story.id, story_ratings)
            unrated_count += not story_ratings
        self._notes.append(f"{method}. Stories with no usable marks: {unrated_count}.")

    def _set_scores(
        self, writer: str, album_id: str, values: Mapping[str, float], weight: int = 1
    ) -> None:
        self._scores[writer][album_id] |= {name: Score(values[name], weight) for name in values}

    def _iterate_stories(self) -> Iterator[tuple[Album, str, Record]]:
        return ((album, *entry) for album in self._albums for entry in album.stories.items())
