import json
import re
from unittest import mock

import pytest
import torch

from train.cli import main
from train.stages import STAGES, sft


def get_error_line(arguments, capsys):
    with pytest.raises(SystemExit, match=r"^1$"):
        main(arguments.split())
    (line,) = capsys.readouterr().err.splitlines()
    return line


@pytest.mark.parametrize("command", [*STAGES, "score", "run"])
def test_command_has_help(command, capsys):
    main(["--help"])
    assert f"  {command} " in capsys.readouterr().out
    with pytest.raises(SystemExit, match=r"^0$"):
        main([command, "--help"])
    assert "options:" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        ("train", "stage 'train'"),
        ("sft --data a --output b --epoch 2", "unrecognized arguments: --epoch"),
        ("sft --data a --output b --rank many", "sft.*rank.*valid integer"),
        ("sft --data a --output b --micro-batch-size 0", "sft.*micro.batch.size.*1"),
        ("sft --data nowhere.jsonl --output b", "nowhere.jsonl: No such file"),
        ("run quick --output b", "neither a file nor one of compact, cpu, duo, one-gpu, paper"),
        ("run cpu --output b", "add --set albums=VALUE"),
        ("run one-gpu --output b --set dpo.betta=1", "dpo.*betta"),
        ("run one-gpu --output b --set modle=large", "--set modle=large: expected"),
        ("run one-gpu --output b --skip dop", "has no step 'dop'"),
    ],
)
def test_invalid_arguments_print_one_line(arguments, pattern, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert re.search(pattern, get_error_line(arguments, capsys))


def test_gpu_out_of_memory_prints_one_line(capsys):
    with mock.patch.object(sft, "run", side_effect=torch.OutOfMemoryError):
        assert "out of memory" in get_error_line("sft --data a --output b", capsys)


def test_score_prints_json(tmp_path, capsys):
    path = tmp_path / "stories.json"
    path.write_text(json.dumps({"a": "We ran home. We ran home."}))
    main(["score", str(path), "--references", str(path), "--per-story", "--json"])
    metrics = json.loads(capsys.readouterr().out)
    assert metrics["rouge_l"] == 1 and metrics["per_story"]["a"]["intra_repetition"] == 25
