"""The command that reports the hardware, models and storage, and tests the writer."""

import platform
import time
from dataclasses import asdict
from typing import Annotated, Any

import typer

from storybook.cli.output import AsJson, iterate_with_progress, print_json
from storybook.errors import StorybookError, format_error
from storybook.jobs.job import Job
from storybook.pipeline.model_catalog import ModelOption, RoleOverview, describe_models
from storybook.settings import read_settings
from storybook.stored_settings import SettingsStore
from storybook.studio import Studio

app = typer.Typer()


@app.command("doctor")
def diagnose_installation(
    generate: Annotated[
        bool, typer.Option(help="Load the writer, which may download it, and generate a sentence.")
    ] = True,
    as_json: AsJson = False,
) -> None:
    """Show the hardware, the selected models and the storage, and test the writer."""
    store = SettingsStore(read_settings())
    report = _build_report(store)
    if not as_json:
        print("\n".join(_format_report(report)), flush=True)
    if generate:
        report["generation"] = result = _run_generation(Studio(store.resolve_settings()))
        if not as_json:
            print(_format_generation(result))
    if as_json:
        print_json(report)
    if generate and result["error"]:
        raise typer.Exit(1)


def _build_report(store: SettingsStore) -> dict[str, Any]:
    from storybook.pipeline import disk_usage  # Imported here, or it would slow every command.

    settings = store.resolve_settings()
    try:
        overview = describe_models(settings)
    except Exception as error:  # Such as a broken torch or driver, which is what doctor is for.
        raise StorybookError(f"The models cannot be selected. {format_error(error)}") from error
    downloaded_repositories = disk_usage.list_downloaded_repositories()

    def serialize_option(option: ModelOption) -> dict[str, Any]:
        is_downloaded = downloaded_repositories.issuperset(option.repositories)
        return asdict(option) | {"is_downloaded": is_downloaded}

    def serialize_role(role: RoleOverview) -> dict[str, Any]:
        return {
            "selected": serialize_option(role.selected),
            "reason": role.reason,
            "locked_by": store.get_model_lock(role.role),
            "options": list(map(serialize_option, role.options)),
        }

    return {
        "system": f"{platform.platform()}, Python {platform.python_version()}",
        "hardware": overview.hardware_summary,
        "notices": list(filter(None, [*overview.notices, store.get_warning()])),
        "models": {role.role: serialize_role(role) for role in overview.roles},
        "library": str(settings.home),
        "settings_file": str(store.path),
        "model_directory": str(disk_usage.get_model_directory()),
        "free_bytes": disk_usage.measure_free_bytes(disk_usage.get_model_directory()),
        "disk": list(map(asdict, disk_usage.list_disk_items(settings, overview))),
    }


def _format_report(report: dict[str, Any]) -> list[str]:
    lines = [f"System: {report['system']}", f"Hardware: {report['hardware']}"]
    lines += [f"Warning: {notice}" for notice in report["notices"]]
    for role, facts in report["models"].items():
        lock = f" Set by {facts['locked_by']}." if facts["locked_by"] else ""
        lines.append(f"{role.title()}: {facts['selected']['label']}. {facts['reason']}{lock}")
        lines += [_format_option(option) for option in facts["options"] if option["repositories"]]
    lines += [f"Library: {report['library']}", f"Settings file: {report['settings_file']}"]
    lines.append(f"Models: {report['model_directory']} ({report['free_bytes'] / 1e9:.1f} GB free)")
    lines += [f"  {item['label']}: {item['size_bytes'] / 1e9:.1f} GB" for item in report["disk"]]
    return lines


def _format_option(option: dict[str, Any]) -> str:
    size = f"{option['download_gigabytes']:g} GB download"
    speed = option["speed"].lower() if option["fits_in_memory"] else "too large for this computer"
    return (
        f"  {option['name']}: {'downloaded' if option['is_downloaded'] else size}, "
        f"{option['memory_gigabytes']:g} GB of memory, {speed}"
    )


def _run_generation(studio: Studio) -> dict[str, Any]:
    from storybook.pipeline.server_check import describe_test_image

    def generate_sentence() -> dict[str, Any]:
        engine = studio.models.get_writer()
        started_at = time.monotonic()
        text = describe_test_image(engine)
        seconds = round(time.monotonic() - started_at, 1)
        return {"writer": engine.info.name, "text": text, "seconds": seconds, "error": None}

    job = studio.submit(Job(generate_sentence))
    try:
        for _ in iterate_with_progress(job):
            pass
        return job.result()
    except Exception as error:
        return {"writer": None, "text": None, "seconds": None, "error": format_error(error)}


def _format_generation(result: dict[str, Any]) -> str:
    if result["error"]:
        return f"Test: failed. {result['error']}"
    return (
        f"Test: passed in {result['seconds']} seconds. "
        f"Shown a red circle, {result['writer']} wrote: {result['text']}"
    )
