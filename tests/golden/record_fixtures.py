"""Write `fixtures/`. Runs only against a checkout of 3f3dd76; README.md has the command."""

import json
import shutil
import subprocess
import zipfile
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path

import torch
import transformers
from PIL import ExifTags, Image, ImageFilter
from torch.optim.optimizer import register_optimizer_step_pre_hook

from storybook import Request, edits
from storybook.diary import Diary
from storybook.export import export_book

from . import harness, scenarios
from .harness import FIXTURE_DIRECTORY, extract_fixtures, run_storybook, run_train
from .mock_server import TEACHER_PORT, start_mock_server
from .scenarios import CAST, PHOTOS

# Manifests store the base model's absolute path, so it should not name a user or a checkout.
WORKSPACE = Path("/tmp/storybook-golden")
COMPLETED_STEPS = 2
WORDS = (
    "duck fox owl cat hen pig ram pond hill barn gate tree leaf rain wind moon boat sand nest "
    "ran sat hid ate saw met sang swam flew slept found small brown happy quiet under near"
)
SENTENCE_STARTS = "We She They Then Soon Later Nia Rex Now Next"


@contextmanager
def create_workspace(*archive_names: str):
    shutil.rmtree(WORKSPACE, ignore_errors=True)
    WORKSPACE.mkdir()
    with harness.enter_workspace(WORKSPACE), harness.force_float32():
        extract_fixtures(*archive_names)
        yield


def save_archive(name: str, *patterns: str) -> None:
    paths = sorted(path for pattern in patterns for path in Path().glob(pattern))
    with zipfile.ZipFile(FIXTURE_DIRECTORY / f"{name}.zip", "w") as archive:
        for path in paths:
            # TensorBoard's file names contain the host name.
            if path.is_file() and "tensorboard" not in path.parts:
                entry = zipfile.ZipInfo(path.as_posix())
                archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)


def save_expected(name: str, value) -> None:
    path = FIXTURE_DIRECTORY / "expected" / f"{name}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"{json.dumps(value, indent=1, ensure_ascii=False)}\n", encoding="utf-8")


def record_scenario(name: str, scenario) -> None:
    with create_workspace():
        save_expected(name, scenario())


def write_json_lines(path: str, values) -> None:
    Path(path).write_text("".join(f"{json.dumps(value)}\n" for value in values), encoding="utf-8")


def write_photos() -> None:
    """Write 11 photos dated 13 April 2024, 2 dated 14 April and 1 undated."""
    Path("photos").mkdir()
    generator = torch.Generator().manual_seed(0)
    hours = [3, 6, 9, 12, 15, 19, 23, 10, 13, 16, 20, 9, 15]
    for index, path in enumerate(PHOTOS):
        pixels = torch.randint(256, (4, 4, 3), generator=generator, dtype=torch.uint8)
        image = Image.fromarray(pixels.numpy()).resize((64 + index, 48), Image.Resampling.NEAREST)
        exif = Image.Exif()
        if index < len(hours):
            timestamp = f"2024:04:{13 if index < 11 else 14} {hours[index]:02}:30:00"
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = timestamp
        image.filter(ImageFilter.GaussianBlur(1)).save(path, exif=exif)
    Path("photos/truncated.jpg").write_bytes(Path(PHOTOS[0]).read_bytes()[:700])


def create_record(index: int, animal: str) -> dict:
    pages = [
        {"image": PHOTOS[index + offset], "note": f"A {animal}.", "text": f"The {animal} {verb}."}
        for offset, verb in enumerate(["ran", "slept"])
    ]
    return {"id": f"story-{index}", "title": f"The {animal}", "pages": pages}


def record_inputs() -> None:
    write_photos()
    records = [create_record(index, animal) for index, animal in enumerate(WORDS.split()[:8])]
    records[0] |= {"hint": "A walk", "cast": [{"name": "Nia", "who": "my niece"}], "topic": "Birds"}
    records[0] |= {"rewrites": [{"page": 1, "instruction": "Shorter.", "text": "It ran."}]}
    records[1] |= {"kind": "picture-book", "ages": "0-3", "group": "farm", "credit": "Synthetic"}
    records[2] |= {"kind": "diary", "written_by": "person"}
    records[2]["pages"][0] |= {"when": "morning", "caption": "An owl on a gate."}
    write_json_lines("records.jsonl", records)
    pairs = [
        {"id": record["id"], "chosen": record, "rejected": create_record(index, "boat")}
        for index, record in enumerate(records)
    ]
    pairs[0]["shown"] = 1
    pairs[1] |= {"page": 1, "rejected": pairs[1]["rejected"] | {"title": records[1]["title"]}}
    write_json_lines("pairs.jsonl", pairs)
    invalid_pages = {
        "missing": {"image": "photos/missing.jpg", "note": "A cat.", "text": "The cat sat."},
        "truncated": {"image": "photos/truncated.jpg", "note": "A hen.", "text": "The hen sat"},
        "empty-text": {"note": "A pig."},
        "empty-note": {"text": "The picture shows a ram."},
        "empty-reply": {"note": "A fox.", "text": "TRIGGER_EMPTY_REPLY"},
        "http-error": {"note": "An owl.", "text": "TRIGGER_HTTP_400"},
    }
    invalid_records = [{"id": name, "pages": [page]} for name, page in invalid_pages.items()]
    write_json_lines("invalid.jsonl", invalid_records[:-1])
    write_json_lines("rejected.jsonl", invalid_records[-1:])
    story = "The duck ran to the pond. It met a fox there. The duck ran home again."
    write_json_lines("stories.json", [{"a": story, "b": ["An owl sat.", "Then it flew away."]}])
    write_json_lines("references.json", [{"a": ["The duck ran home."], "b": ["An owl flew."]}])
    save_archive("inputs", "photos/*", "*.json*")


def record_library() -> None:
    with start_mock_server() as server:
        studio = scenarios.create_server_studio(server)
        deleted_book = studio.tell(PHOTOS[3:4], Request(seed=1)).result()
        deleted_book = studio.edit(deleted_book.id, edits.set_title, "In the bin")
        studio.library.delete(deleted_book.id)
        cast = (CAST[0].but(picture=deleted_book.cover), CAST[1])
        for character in cast:
            studio.library.save_character(character)
        request = Request(seed=2, mode="predict", pages=3, kind="picture-book", cast=cast)
        book = studio.tell(PHOTOS[:2], request.but(hint="Sharing", style="crayon")).result()
        studio.rewrite(book.id, book.pages[0].id, "Make it shorter.").result()
        studio.edit(book.id, edits.set_text, book.pages[0].id, "Nia found a plume, café-brown.")
        studio.use_picture(book.id, book.pages[1].id, PHOTOS[2])
        studio.edit(book.id, edits.set_byline, "Zoë")
        book = studio.edit(book.id, edits.set_title, "Nia Shares")
        diary = Diary(studio)
        diary.add(PHOTOS[:11], note="First swim").wait()
        diary.add(PHOTOS[11:], write=False).wait()
    export_book(book, studio.library.pictures, "project").save(FIXTURE_DIRECTORY / "project.zip")
    save_expected("project", scenarios.dump_book(book))
    save_expected("deleted-book", scenarios.dump_book(deleted_book))
    save_archive("library", "library/**/*")


def record_base_models() -> None:
    # These two modules are those of 3f3dd76.
    from tests import tiny_diffusion
    from tests.train.tiny_writers import write_parts

    write_parts(Path())
    # Whole-word tokens with nonzero logits make a random model generate sentences.
    tokenizer = transformers.AutoTokenizer.from_pretrained("language")
    byte_token_count = len(tokenizer)
    tokenizer.add_tokens([f" {word}" for word in WORDS.split()])
    tokenizer.add_tokens([f". {word}" for word in SENTENCE_STARTS.split()])
    config = transformers.AutoConfig.from_pretrained("language", vocab_size=len(tokenizer))
    model = transformers.AutoModelForCausalLM.from_config(config)
    model.lm_head.weight.detach()[:byte_token_count] *= 0.01
    model.save_pretrained("language")
    tokenizer.save_pretrained("language")
    save_archive("projector-inputs", "vision/*", "language/*")

    tiny_diffusion.WIDTH = 8
    tiny_diffusion._CLIP |= {"hidden_size": 8, "intermediate_size": 8}
    tiny_diffusion._VISION |= {**tiny_diffusion._CLIP, "patch_size": 14}
    tiny_diffusion._UNET |= {"block_out_channels": [8, 16], "cross_attention_dim": 8}
    tiny_diffusion._UNET |= {"norm_num_groups": 4}
    tiny_diffusion.build_tiny_illustrator(Path("diffusion"))
    save_archive("diffusion", "diffusion/**/*")


def load_checkpoint_weights(stage: str) -> torch.Tensor:
    weights = torch.load(f"interrupted-{stage}/run/checkpoint.pt")["weights"]
    return torch.cat([weight.detach().flatten() for weight in weights.values()])


def record_training(stage: str, output_directory: str) -> None:
    """Save the result of an uninterrupted run, and a second run interrupted after 2 steps."""
    data_file = "pairs.jsonl" if stage == "dpo" else "records.jsonl"
    scenarios.run_training(stage, data_file, output_directory)
    save_archive(output_directory, f"{output_directory}/*")
    metadata = scenarios.read_training_metadata(output_directory)
    step_indices = count()

    def interrupt_training(*_):
        if next(step_indices) == COMPLETED_STEPS:
            raise KeyboardInterrupt

    with register_optimizer_step_pre_hook(interrupt_training), suppress(AssertionError):
        scenarios.run_training(stage, data_file, f"interrupted-{stage}")
    save_archive(f"interrupted-{stage}", f"interrupted-{stage}/**/*")
    start_weights = load_checkpoint_weights(stage)
    remaining_steps = scenarios.resume_training(stage)
    distance = (load_checkpoint_weights(stage) - start_weights).norm().item()
    assert remaining_steps > 0
    save_expected(
        f"training-{stage}",
        {"remaining_steps": remaining_steps, "remaining_distance": distance, "files": metadata},
    )


def record_teacher_cache() -> None:
    samples = scenarios.run_sample_stage()
    shutil.copy("out/samples.jsonl", "samples.jsonl")
    scores = [
        {"id": samples[0]["id"], "scores": [2, 4]},
        {"id": samples[1]["id"], "corrected": ["The fox hid."], "sample": 2, "title": "Fox"},
    ]
    write_json_lines("scores.jsonl", scores)
    save_archive("samples", "samples.jsonl", "scores.jsonl")
    shutil.rmtree("out")
    with start_mock_server(TEACHER_PORT) as server:
        save_expected("teacher-server", scenarios.run_server_teacher_stages(server.url))
    for quantization in ("none", "int4", "nf4"):
        save_expected(f"teacher-{quantization}", scenarios.run_local_teacher(quantization))
    save_archive("teacher-cache", "replies/**/*")


def list_all_cli_options() -> dict:
    import typer

    from storybook.cli import app
    from train.stages import STAGES

    programs = {
        "storybook": (run_storybook, typer.main.get_command(app).commands),
        "train": (run_train, [*STAGES, "run", "score"]),
    }
    return {
        program: {name: scenarios.list_cli_options(run_command, name) for name in commands}
        for program, (run_command, commands) in programs.items()
    }


def main() -> None:
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=harness.REPOSITORY_ROOT)
    assert commit.startswith(b"3f3dd76"), f"storybook was imported from commit {commit!r}"
    with create_workspace():
        record_inputs()
        record_library()
        record_base_models()
        for stage, output_directory in scenarios.TRAINING_OUTPUTS.items():
            record_training(stage, output_directory)
    with create_workspace("inputs", "writer", "adapter"):
        record_teacher_cache()
    for name in scenarios.BOOK_REQUESTS:
        record_scenario(f"server-{name}", partial(scenarios.generate_with_server, name))
    for adapter in ("none", "adapter"):
        record_scenario(f"local-{adapter}", partial(scenarios.generate_with_local_writer, adapter))
    with create_workspace():
        drawing = scenarios.draw_with_sq_adapter("sq-adapter")
        shutil.copy(drawing, FIXTURE_DIRECTORY / "expected/drawing.jpg")
    record_scenario("server-rewrite", scenarios.rewrite_with_server)
    record_scenario("books", scenarios.read_books)
    record_scenario("undo-history", scenarios.read_undo_history)
    record_scenario("diary-queries", scenarios.query_diary)
    record_scenario("diary-pending", scenarios.write_pending_diary_entries)
    record_scenario("stored-caption", scenarios.caption_stored_picture)
    record_scenario("sql-columns", scenarios.list_sql_columns)
    record_scenario("json-output", scenarios.collect_json_output)
    record_scenario("offline-stages", scenarios.run_offline_stages)
    record_scenario("left-out", scenarios.collect_left_out_records)
    record_scenario("cli-options", list_all_cli_options)
    shutil.rmtree(WORKSPACE)


if __name__ == "__main__":
    main()
