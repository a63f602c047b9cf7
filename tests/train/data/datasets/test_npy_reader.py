import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from storybook.errors import StorybookError
from train.data.datasets.npy_reader import read_npy


def test_read_npy_rejects_pickled_function_call(tmp_path):
    class MkdirOnLoad:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    np.save(tmp_path / "unsafe.npy", {"a": MkdirOnLoad()})
    with pytest.raises(StorybookError, match=r"unsafe\.npy.*mkdir"):
        read_npy(tmp_path / "unsafe.npy")
    assert not (tmp_path / "created").exists()


@given(st.dictionaries(st.text(), st.lists(st.integers(-(2**31), 2**31))))
def test_read_npy_returns_pickled_arrays_as_lists(tmp_path_factory, expected):
    path = tmp_path_factory.getbasetemp() / "lists.npy"
    np.save(path, {key: np.array(values, ">i8") for key, values in expected.items()})
    assert read_npy(path) == expected
