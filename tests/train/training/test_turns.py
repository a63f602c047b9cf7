from train.data.records import Record, RecordPage
from train.training.turns import iterate_story_turns


def test_prediction_turns_omit_later_images_and_captions(tmp_path, training_records):
    turns = iterate_story_turns(training_records[0], tmp_path, visible_image_count=1)
    title_turn, _, scene_turn, *_ = turns
    assert scene_turn.reply == "A fox."
    assert "fox" not in repr(title_turn.request) + repr(scene_turn.request)


def test_planned_record_turns_include_plan_and_scene(tmp_path):
    pages = (RecordPage(scene="Pip on a nest.", plan="Pip hatches", text="Out came Pip."),)
    record = Record(id="pip", tone="funny", pages=pages)
    scene_turn, page_turn = iterate_story_turns(record, tmp_path, template_name="format-2")
    assert (scene_turn.reply, page_turn.reply) == ("Pip on a nest.", "Out came Pip.")
    assert "Tone: funny" in page_turn.request[0].parts[-1]
    assert page_turn.request[-1].parts[-1].endswith("Include: Pip hatches")
