"""The entry points that build and start the app."""

import io
import os
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from storybook.errors import StorybookError, format_error
from storybook.pipeline.model_provider import ModelProvider
from storybook.settings import read_settings

if TYPE_CHECKING:
    from .app_state import AppState
    from .server.gradio_app import StorybookApp


def create_demo() -> "StorybookApp":
    """Build the app from the environment's settings. Only ZeroGPU loads the models here."""
    if {"-h", "--help"} & set(sys.argv):
        print("Starts the Storybook app. Set GRADIO_SERVER_PORT to choose its port.")
        sys.exit()
    try:
        models = ModelProvider(read_settings())
        if os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true"):
            from .zero_gpu import ZeroGpuModelProvider

            models = ZeroGpuModelProvider(models)
    except (StorybookError, OSError) as error:
        sys.exit(format_error(error))
    from .server.gradio_app import StorybookApp

    return StorybookApp(models)


def main(demo: "StorybookApp | None" = None) -> None:
    """Serve `demo` until the process is interrupted."""
    demo = demo or create_demo()
    try:
        _launch_app(demo, open_browser=sys.stdout.isatty() and not demo.app_state.settings.hosted)
    except (StorybookError, OSError) as error:
        sys.exit(format_error(error))
    try:
        demo.block_thread()
    finally:
        demo.app_state.close()


def start_server(
    models: ModelProvider, port: int | None = None
) -> tuple["AppState", "StorybookApp"]:
    """Serve an app that uses `models` on a background thread."""
    from .server.gradio_app import StorybookApp

    demo = StorybookApp(models)
    _launch_app(demo, port)
    return demo.app_state, demo


def _launch_app(
    demo: "StorybookApp", port: int | None = None, *, open_browser: bool = False
) -> None:
    # Gradio prints an MCP banner despite `quiet`, and its emoji fails on a legacy code page.
    with redirect_stdout(io.StringIO()):
        demo.launch(server_port=port, inbrowser=open_browser, prevent_thread_lock=True, quiet=True)
    print(f"Storybook is open at {demo.local_url}", flush=True)
