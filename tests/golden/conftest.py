import pytest

from .harness import enter_workspace, force_float32


@pytest.fixture
def workspace(tmp_path):
    with enter_workspace(tmp_path):
        yield tmp_path


@pytest.fixture
def model_workspace(workspace):
    with force_float32():
        yield workspace
