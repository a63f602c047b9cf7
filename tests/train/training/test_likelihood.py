import pytest
import torch
import transformers

from storybook.errors import StorybookError
from storybook.writer import prompts
from tests.support.tiny_models.training_writers import load_app_engine, make_records, save_writer
from tests.support.tiny_models.writers import save_qwen
from train.data.records import Rewrite
from train.stages.sft import SftObjective
from train.training.turns import iterate_rewrite_turns, iterate_story_turns


@pytest.fixture(autouse=True)
def disabled_gradients():
    with torch.no_grad():
        yield


def score_turns(model, turns):
    return model([[[turn] for turn in turns]])[0]


@pytest.mark.parametrize(
    "config",
    [
        {"config_class": transformers.LlamaConfig},
        {"config_class": transformers.Phi3Config},
        {"config_class": transformers.Phi3Config, "sliding_window": 64},
    ],
    ids=["llama", "phi-3", "sliding window"],
)
def test_log_probs_match_separate_forward_passes(
    tmp_path, make_objective, training_records, config
):
    directory = save_writer(tmp_path / "other", **config)
    model = make_objective(SftObjective, model=str(directory)).model
    rewrite = Rewrite(page=1, instruction="Louder.", text="WE MET!")
    record = training_records[0].model_copy(update={"rewrites": (rewrite,)})
    turns = [*iterate_story_turns(record, tmp_path), *iterate_rewrite_turns(record, tmp_path)]
    turns += iterate_story_turns(record, tmp_path, visible_image_count=1)
    reference_model = transformers.AutoModelForImageTextToText.from_pretrained(directory)
    for turn, log_probs in zip(turns, score_turns(model, turns), strict=True):
        prompt = model.encoder.encode(turn.request)
        reply_ids = model.encoder.tokenize(f"{turn.reply}<|end|>")
        embeddings = model.encoder.embed(prompt.ids + reply_ids[:-1], prompt.images)
        logits = reference_model(inputs_embeds=embeddings[None]).logits[0, -len(reply_ids) :]
        expected = logits.log_softmax(-1)[range(len(reply_ids)), reply_ids]
        torch.testing.assert_close(log_probs, expected, atol=1e-3, rtol=0)


def test_qwen_log_probs_match_app_decoder(tmp_path, make_objective, training_records):
    """Qwen has recurrent layers, and its generation prompt has tokens that its history omits."""
    directory = save_qwen(tmp_path / "qwen")
    model, engine = (
        make_objective(SftObjective, model=str(directory)).model,
        load_app_engine(directory),
    )
    turns = list(iterate_story_turns(training_records[0], tmp_path, visible_image_count=1))[:3]
    for turn, log_probs in zip(turns, score_turns(model, turns), strict=True):
        prompt = engine.encoder.encode(turn.request)
        engine.decoder.truncate_cache(0)
        embeddings = engine.encoder.embed(prompt.ids, prompt.images)
        logits = engine.decoder.forward(embeddings, engine.encoder.compute_position_ids(prompt))
        expected = torch.tensor(logits).log_softmax(0)[engine.encoder.tokenize(turn.reply)[0]]
        assert log_probs[0].item() == pytest.approx(expected.item(), abs=0.05)
        assert len(log_probs) == len(turn.reply) + 1


def test_log_probs_cover_pages_beyond_first_window(tmp_path, make_objective):
    (record,) = make_records(tmp_path, 1, pages=prompts.PAGES_PER_WINDOW + 2)
    turns = list(iterate_story_turns(record, tmp_path))
    model = make_objective(SftObjective).model
    torch.testing.assert_close(score_turns(model, turns)[-1], score_turns(model, turns[-1:])[0])


def test_turn_beyond_context_length_is_rejected(tmp_path, run_training):
    directory = save_writer(tmp_path / "other", max_position_embeddings=16)
    with pytest.raises(StorybookError, match="context length is 16"):
        run_training(model=str(directory))
