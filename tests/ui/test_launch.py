import subprocess
import sys

from tests.support.processes import ROOT


def test_importing_app_exposes_demo_without_side_effects(library):
    script = (
        "import sys, threading, gradio, app; assert isinstance(app.demo, gradio.Blocks);"
        "assert 'torch' not in sys.modules; assert threading.active_count() == 1"
    )
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
    assert not library.directory.exists()


def test_invalid_setting_exits_with_one_line(monkeypatch):
    monkeypatch.setenv("STORYBOOK_QUEUE_SIZE", "0")
    process = subprocess.run([sys.executable, "app.py"], cwd=ROOT, capture_output=True, text=True)
    (line,) = process.stderr.splitlines()
    assert (process.returncode, line.split()[0]) == (1, "STORYBOOK_QUEUE_SIZE")
