from storybook.writer.engine import SamplingParams, generate_text
from tests.support.tiny_models.training_writers import load_app_engine
from train.inference.decoding import DecodingOptions, SamplingOverrideEngine
from train.training.turns import iterate_story_turns


def test_beam_search_is_determined_by_seed(
    tmp_path, cpu_environment, writer_directory, training_records
):
    decoding = DecodingOptions(temperature=1.0, top_p=0.9, beams=4)
    engine = SamplingOverrideEngine(load_app_engine(writer_directory), decoding)
    *_, turn = iterate_story_turns(training_records[0], tmp_path)
    texts = [generate_text(engine, turn.request, SamplingParams(8, seed=s)) for s in (1, 1, 2)]
    assert texts[0] == texts[1] != texts[2]
