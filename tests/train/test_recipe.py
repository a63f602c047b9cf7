import json
import shlex
import shutil
import sys
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from storybook.errors import StorybookError
from storybook.files import ASSETS_DIRECTORY
from storybook.runtime.manifest import read_manifest
from storybook.settings import Settings
from storybook.writer import book_generation
from storybook.writer.loader import load_local_engine
from tests.support.processes import ROOT
from tests.support.tiny_models.training_writers import make_records, read_report
from train.cli import main
from train.data.records import Record
from train.data.results import MALFORMED
from train.recipe import RECIPE_DIRECTORY, DataSubset, list_bundled_recipes, read_recipe

RECIPE = """
[inputs]
directory = ""
model = ""

[first]
stage = "sft"
data = "{directory}/rec*.jsonl"
model = "{model}"
rank = 2
output = "{output}/first"

[sft]
data = "{directory}/records.jsonl:2"
model = "{model}"
parent = "{output}/first"
output = "{output}/second"
"""


@pytest.fixture
def command(tmp_path, cpu_environment, writer_directory):
    make_records(tmp_path, 2)
    (tmp_path / "custom.toml").write_text(RECIPE, encoding="utf-8-sig", newline="\r\n")
    arguments = ["run", str(tmp_path / "custom.toml"), "--output", str(tmp_path / "out")]
    return [*arguments, "--set", f"directory={tmp_path}", f"model={writer_directory}"]


def read_bundled_recipe(name, output_directory):
    inputs = tomllib.loads((RECIPE_DIRECTORY / f"{name}.toml").read_text()).get("inputs", {})
    overrides = [f"{key}=placeholder" for key, value in inputs.items() if not value]
    return read_recipe(name, output_directory, overrides)


@pytest.mark.parametrize("name", list_bundled_recipes())
def test_bundled_recipe_reads_only_earlier_outputs(name, tmp_path):
    outputs = set()
    for step in read_bundled_recipe(name, tmp_path):
        outputs |= {str(subset.output_path) for subset in step.subsets}
        options = step.options.model_dump(mode="json")
        output = options.pop("output")
        values = [*options.pop("data", []), *options.values()]
        assert {value for value in map(str, values) if str(tmp_path) in value} <= outputs
        outputs.add(output)
    assert str(tmp_path / {"duo": "sft3", "compact": "sft4"}.get(name, "dpo")) in outputs


@pytest.mark.parametrize(
    ("name", "expected_counts"), [("duo", [390, 350, 320]), ("compact", [515, 365, 300, 530])]
)
def test_shipped_adapter_recipe_selects_existing_records(name, expected_counts, tmp_path):
    steps = read_bundled_recipe(name, tmp_path)
    for step in steps:
        for subset in step.subsets:
            subset.extract_lines()
    assert [len({r.id for r in Record.read(s.options.data)}) for s in steps] == expected_counts


@pytest.mark.parametrize("name", ["duo", "compact"])
def test_shipped_manifest_matches_last_recipe_step(name, tmp_path):
    options = read_bundled_recipe(name, tmp_path)[-1].options
    manifest = read_manifest(ASSETS_DIRECTORY / "adapters" / name)
    assert manifest.data == [path.name for path in options.data]
    expected = manifest.options | {"checkpoint_every": options.checkpoint_every}
    assert options.model_dump(include=set(expected)) == expected


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9)).map(sorted), min_size=1))
def test_data_subset_extracts_line_ranges_in_order(tmp_path_factory, ranges):
    source_path, output_path = (tmp_path_factory.getbasetemp() / name for name in ("in", "out"))
    source_path.write_bytes("\r\n".join("123456789").encode())
    line_ranges = ",".join(
        f"{first}-{last}" if first < last else f"{first}" for first, last in ranges
    )
    DataSubset(source_path, line_ranges, output_path).extract_lines()
    expected = [f"{number}\n" for first, last in ranges for number in range(first, last + 1)]
    assert output_path.read_text() == "".join(expected)


@pytest.mark.parametrize("line_range", ["0-1", "2-1", "1-3", "3"])
def test_data_subset_rejects_invalid_range(tmp_path, line_range):
    (tmp_path / "in").write_text("1\n2\n")
    with pytest.raises(StorybookError, match=f"{line_range} is not a line range within 1-2"):
        DataSubset(tmp_path / "in", line_range, tmp_path / "out").extract_lines()


def test_run_skips_finished_steps(tmp_path, command, capsys):
    main([*command, "--only", "first"])
    assert not (tmp_path / "out/second").exists()
    main(command)
    log = capsys.readouterr().err
    assert log.count("first: running") == 1 and "first: already finished" in log
    assert json.loads((tmp_path / "out/second/adapter_config.json").read_bytes())["r"] == 2
    assert read_report(tmp_path / "out/second")["examples"] == 1


def test_run_rejects_changed_option_of_finished_step(command, capsys):
    main([*command, "--only", "first"])
    with pytest.raises(SystemExit, match=r"^1$"):
        main([*command, "first.rank=4"])
    assert "first finished with rank=2, not 4" in capsys.readouterr().err


def test_run_starts_training_stage_with_launcher(tmp_path, command, monkeypatch):
    monkeypatch.chdir(ROOT)
    main([*command, "--only", "first", "--launch", shlex.quote(sys.executable)])
    assert read_report(tmp_path / "out/first")["examples"] == 2


@pytest.mark.slow
@pytest.mark.model
@pytest.mark.usefixtures("illustrator_environment")
def test_shortened_cpu_recipe_runs_on_real_writers(tmp_path, shared_data, album):
    """The illustrator has random weights, because Stable Diffusion is too large for this test."""
    book_directory = shared_data / "albums/book-dash/a-beautiful-day"
    story = json.loads((book_directory / "story.json").read_bytes())
    for name, paths in (("albums", sorted(book_directory.glob("*.jpg"))), ("examples", album)):
        (tmp_path / name).mkdir()
        for path in paths[:2]:
            shutil.copy(path, tmp_path / name)
    short_story = {"title": story["title"], "passages": story["passages"][:2]}
    (tmp_path / "albums/story.json").write_text(json.dumps(short_story))
    output = tmp_path / "run"
    overrides = [f"albums={tmp_path / 'albums'}", f"examples.source={tmp_path / 'examples'}"]
    overrides += ["captions.max_tokens=30", "sample.samples=2", "sq-adapter.resolution=64"]
    overrides += ["rewrite.words_per_page=8", f"sft.data={output / 'topics.jsonl'}"]
    arguments = ["run", "cpu", "--output", str(output), "--set", *overrides]
    main([*arguments, "--skip", "rewrite"])
    assert len(list(output.glob("finished/*"))) == len(read_recipe("cpu", output, overrides)) - 1

    # A teacher this small may break the reply format. The record must be counted in either case.
    try:
        main([*arguments, "--only", "rewrite"])
    except SystemExit:
        assert json.loads((output / "rewritten.left-out.jsonl").read_bytes())["reason"] == MALFORMED
    else:
        assert json.loads((output / "rewritten.report.json").read_bytes())["records"] == 1

    for writer, adapter in ((output / "projector", "none"), ("compact", output / "dpo")):
        settings = Settings(writer=str(writer), adapter=str(adapter))
        engine = load_local_engine(settings, fall_back=False)
        assert book_generation.generate_caption(engine, album[0])
    assert engine.info.storyllava
