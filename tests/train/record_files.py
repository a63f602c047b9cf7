"""Helpers that create records and run data stages on them."""

import json

from train.data.jsonl import write_jsonl
from train.data.preference_pairs import SampleSet, replace_page_text
from train.data.records import Record, RecordPage, read_records


def create_record(record_id, texts, images=None, note="", **fields):
    pages = (
        RecordPage(image=image and str(image), note=note, text=text)
        for image, text in zip(images or [None] * len(texts), texts, strict=True)
    )
    return Record(id=record_id, pages=tuple(pages), **fields)


def create_sample_set(record):
    """Return a set of three samples that differ in page 2."""
    samples = tuple(replace_page_text(record, 2, text=f"Sample {letter}.") for letter in "ABC")
    return SampleSet(id="set", record=record, samples=samples)


def save_records(path, *records):
    write_jsonl(records, path)
    return path


def read_stage_output(path):
    """Return a data stage's records and its report."""
    return list(read_records([path])), json.loads(path.with_suffix(".report.json").read_text())


def run_stage(stage, directory, records, **options):
    data, output = [save_records(directory / "in.jsonl", *records)], directory / "out.jsonl"
    stage.run(stage.Options(data=data, output=output, **options))
    return read_stage_output(output)
