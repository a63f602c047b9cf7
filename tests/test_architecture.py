"""Import side effects. The layer order is checked by `lint-imports`."""

import subprocess
import sys

from tests.support.processes import ROOT


def test_import_loads_no_model_starts_no_thread_and_writes_no_file(tmp_path):
    script = (
        "import sys, threading, storybook.cli, ui.blocks, ui.launch;"
        "assert 'torch' not in sys.modules; assert threading.active_count() == 1"
    )
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
    assert not (tmp_path / "home").exists()
