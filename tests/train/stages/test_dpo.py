from random import Random

import pytest
import torch
from datasets import Dataset
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import DPOConfig, DPOTrainer

from storybook.errors import StorybookError
from storybook.runtime.manifest import read_manifest
from tests.support.tiny_models.training_writers import make_pairs, make_records, read_report
from tests.support.tiny_models.writers import save_text_only
from train.data.jsonl import write_jsonl
from train.data.preference_pairs import PreferencePair, replace_page_text
from train.data.splits import JsonlDataset
from train.stages.dpo import DpoObjective, compute_dpo_loss
from train.training.turns import iterate_story_turns


def convert_to_trl_row(pair, image_directory):
    """Return a single-page pair in TRL's conversational format, without its images."""
    (chosen,), (rejected,) = (
        iterate_story_turns(version, image_directory, page_number=pair.page)
        for version in (pair.chosen, pair.rejected)
    )
    return {
        "prompt": [
            {"role": message.role, "content": "".join(p for p in message.parts if type(p) is str)}
            for message in chosen.request
        ],
        "chosen": [{"role": "assistant", "content": chosen.reply}],
        "rejected": [{"role": "assistant", "content": rejected.reply}],
    }


def flatten_gradients(model):
    return torch.cat([p.grad.flatten() for p in model.parameters() if p.requires_grad])


@pytest.mark.parametrize("nll_weight", [0, 0.2])
def test_dpo_loss_and_gradients_match_trl(tmp_path, make_objective, training_records, nll_weight):
    directory = save_text_only(tmp_path / "text")
    pairs = [pair for pair in make_pairs(tmp_path, training_records[:4]) if pair.page]
    write_jsonl(pairs, tmp_path / "pairs.jsonl")
    objective = make_objective(DpoObjective, model=str(directory), beta=0.3, nll_weight=nll_weight)
    objective.precompute_reference(JsonlDataset(tmp_path / "pairs.jsonl", PreferencePair))
    for parameter in objective.model.parameters():
        if parameter.requires_grad:  # bf16 values, so that saving is lossless.
            parameter.detach().copy_(0.03 * torch.randn_like(parameter)).copy_(parameter.bfloat16())
    objective.save(tmp_path / "policy")
    metrics = objective.compute_loss([(pair, Random(0)) for pair in pairs])
    losses = torch.stack([row["loss"] for row in metrics])
    losses.sum().backward()

    base_model, reference_model = (
        AutoModelForCausalLM.from_pretrained(directory, dtype=torch.float32) for _ in range(2)
    )
    trl_trainer = DPOTrainer(
        PeftModel.from_pretrained(base_model, tmp_path / "policy", is_trainable=True),
        reference_model,
        DPOConfig(
            str(tmp_path / "trl"),
            beta=0.3,
            loss_type=["sigmoid", "sft"],
            loss_weights=[1, nll_weight],
            max_length=None,
            gradient_checkpointing=False,
            use_cpu=True,
            bf16=False,
        ),
        train_dataset=Dataset.from_list([convert_to_trl_row(pair, tmp_path) for pair in pairs]),
        processing_class=AutoTokenizer.from_pretrained(directory),
    )
    # One pair per call, because TRL averages its NLL term over all tokens of a batch.
    batches = [trl_trainer.data_collator([row]) for row in trl_trainer.train_dataset]
    expected_losses = torch.stack([trl_trainer.compute_loss(trl_trainer.model, b) for b in batches])
    expected_losses.sum().backward()

    assert all(row["margin"].abs() > 0.01 for row in metrics)
    torch.testing.assert_close(losses, expected_losses, atol=1e-4, rtol=0)
    gradients, expected = flatten_gradients(objective.model), flatten_gradients(trl_trainer.model)
    assert (gradients - expected).norm() < 1e-3 * expected.norm()


def test_compute_dpo_loss_matches_closed_form(make_options):
    log_probs = torch.tensor([-1.0, -2.0]), torch.tensor([-4.0])
    metrics = compute_dpo_loss(make_options("dpo", beta=0.5, nll_weight=0.2), log_probs, (-5, -3))
    assert metrics["margin"] == 1.5
    assert metrics["loss"].item() == pytest.approx(0.2014 + 0.2 * 1.5, abs=1e-4)


def test_dpo_log_probs_depend_on_every_image(tmp_path, make_objective, training_records):
    objective, record = make_objective(DpoObjective), training_records[0]

    def compute_sums(chosen):
        rejected = replace_page_text(chosen, 3, text="No.")
        pair = PreferencePair(id="", chosen=chosen, rejected=rejected)
        return torch.stack([version.sum() for version in objective.compute_log_probs([pair])[0]])

    original_sums = compute_sums(record)
    assert compute_sums(record).equal(original_sums)
    for page_number in (1, 2, 3):
        changed_record = replace_page_text(record, page_number, image=str(tmp_path / "ram.png"))
        assert (compute_sums(changed_record) != original_sums).all()


def test_per_reply_matches_page_level_pairs(make_objective, training_records):
    rejected = chosen = training_records[0]
    page_pairs = []
    for number in (1, 3):
        rejected = replace_page_text(rejected, number, text="No.")
        version = replace_page_text(chosen, number, text="No.")
        page_pairs.append(PreferencePair(id="", page=number, chosen=chosen, rejected=version))
    objective = make_objective(DpoObjective, per_reply=True)
    (actual,) = objective.compute_log_probs(
        [PreferencePair(id="", chosen=chosen, rejected=rejected)]
    )
    first, second = make_objective(DpoObjective).compute_log_probs(page_pairs)
    torch.testing.assert_close(actual, first + second, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("changes", [{}, {"title": ""}])
def test_per_reply_rejects_identical_or_misaligned_versions(
    make_objective, training_records, changes
):
    chosen = training_records[0]
    pair = PreferencePair(id="zoo", chosen=chosen, rejected=chosen.model_copy(update=changes))
    with pytest.raises(StorybookError, match="zoo: per_reply"):
        make_objective(DpoObjective, per_reply=True).compute_log_probs([pair])


def test_dpo_increases_held_out_margin(tmp_path, run_training):
    parent = str(run_training("sft", epochs=0.5))
    make_pairs(tmp_path, make_records(tmp_path, 76, pages=2))
    directory = run_training("dpo", parent=parent, held_out=0.75)
    report = read_report(directory)
    assert report["held_out"] >= 50
    assert report["before"]["margin"] == 0
    assert report["after"]["margin"] > 0.1 and report["after"]["accuracy"] > 0.9
    assert read_manifest(directory).parent == parent


def test_repeated_dpo_command_preserves_report(run_training):
    expected = read_report(run_training("dpo", epochs=0.3))
    assert read_report(run_training("dpo", epochs=0.3)) == expected
