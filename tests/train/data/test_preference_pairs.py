import pytest

from tests.train.record_files import create_record
from train.data.preference_pairs import PreferencePair


def test_page_level_pair_rejects_different_prefixes():
    chosen, rejected = (create_record("a", [first_text, "Two."]) for first_text in ("One.", "1."))
    with pytest.raises(ValueError, match="differ before page 2"):
        PreferencePair(id="a", page=2, chosen=chosen, rejected=rejected)
