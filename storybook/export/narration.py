"""Text-to-speech with a local Piper voice. Requires the `voice` extra."""

import hashlib
import io
import json
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from storybook.errors import UnavailableError, format_error
from storybook.events import Progress
from storybook.files import write_atomically
from storybook.jobs.context import emit_event, raise_if_cancelled
from storybook.text import split_words

VOICE_REPOSITORY = "rhasspy/piper-voices"
_VOICE_NAME = re.compile(r"(?P<locale>(?P<language>[a-z]{2,3})_[A-Z]{2})-(\w+)-(\w+)")
_LENGTH_SCALE = 1.12
_PAUSE_SECONDS = 0.35
_MAX_CHUNK_CHARACTERS = 400  # The model's memory use is quadratic in the input length.


@dataclass(frozen=True)
class Recording:
    mp3: bytes = field(repr=False)
    timestamps: list[float]
    """In seconds. Sentence `n` lasts from `timestamps[n]` to `timestamps[n + 1]`."""


@dataclass(frozen=True)
class Narrator:
    voice: str
    """The name of a Piper voice, or the path of its `.onnx` file."""
    cache_directory: Path


def is_installed() -> bool:
    return all(find_spec(name) for name in ("piper_tts", "soundfile"))


def narrate_passages(
    passages: Sequence[Sequence[str]], narrator: Narrator | None, language_code: str
) -> tuple[list[Recording | None], list[str]]:
    """Return a recording for each sentence list in `passages` that has words, and warnings."""
    if narrator is None:
        return [None] * len(passages), []
    recordings = []
    done, total = 0, sum(map(len, passages))
    for sentences in passages:
        has_words = any(map(split_words, sentences))
        recordings.append(_get_recording(narrator, sentences, done, total) if has_words else None)
        done += len(sentences)
    match = _VOICE_NAME.fullmatch(Path(narrator.voice).name.removesuffix(".onnx"))
    if match and match["language"] != language_code:
        return recordings, [
            f"The voice {narrator.voice} may not speak this book's language. "
            "Set STORYBOOK_VOICE to one that does."
        ]
    return recordings, []


def _get_recording(
    narrator: Narrator, sentences: Sequence[str], done: int, total: int
) -> Recording:
    cache_key = json.dumps([narrator.voice, _LENGTH_SCALE, *sentences]).encode()
    path = narrator.cache_directory / f"{hashlib.sha256(cache_key).hexdigest()}.recording"
    if path.is_file():
        # Synthesis is not deterministic, so timestamps and audio are stored in one file.
        timestamps, _, mp3 = path.read_bytes().partition(b"\n")
        return Recording(mp3, json.loads(timestamps))
    recording = _synthesize_speech(_load_voice(narrator.voice), sentences, done, total)
    write_atomically(path, json.dumps(recording.timestamps).encode() + b"\n" + recording.mp3)
    return recording


def _synthesize_speech(voice: Any, sentences: Sequence[str], done: int, total: int) -> Recording:
    import numpy as np
    import soundfile
    from piper_tts import SynthesisConfig

    sample_rate = voice.config.sample_rate
    config = SynthesisConfig(length_scale=voice.config.length_scale * _LENGTH_SCALE, volume=0.9)
    mp3 = io.BytesIO()
    timestamps = [0.0]
    # A constant bit rate lets players seek to a sentence exactly.
    with soundfile.SoundFile(
        mp3, "w", sample_rate, 1, format="MP3", bitrate_mode="CONSTANT", compression_level=0.7
    ) as audio_file:
        for index, sentence in enumerate(sentences, start=done):
            emit_event(Progress("Recording the voice", index, total))
            # Brackets are removed because Piper parses [[text]] as phonemes.
            for text in textwrap.wrap(re.sub(r"[\[\]]", " ", sentence), _MAX_CHUNK_CHARACTERS):
                raise_if_cancelled()
                for chunk in voice.synthesize(text, config):
                    audio_file.write(chunk.audio_float_array)
            audio_file.write(np.zeros(int(_PAUSE_SECONDS * sample_rate), np.float32))
            timestamps.append(round(audio_file.frames / sample_rate, 3))
    return Recording(mp3.getvalue(), timestamps)


@lru_cache(maxsize=1)
def _load_voice(voice: str) -> Any:
    if not is_installed():
        raise UnavailableError(
            'Narration needs the voice extra. In the project directory: pip install ".[voice]"'
        )
    from piper_tts import PiperVoice

    emit_event(Progress("Loading the voice", phase="load"))
    model_path = _resolve_model_path(voice)
    try:
        return PiperVoice.load(model_path)
    except Exception as error:
        raise UnavailableError(f"Voice {voice} cannot be loaded: {format_error(error)}") from error


def _resolve_model_path(voice: str) -> Path:
    from storybook.runtime.hub import download_model

    if voice.endswith(".onnx"):
        return Path(voice).expanduser()
    if match := _VOICE_NAME.fullmatch(voice):
        locale, language, speaker, quality = match.groups()
        name = f"{language}/{locale}/{speaker}/{quality}/{voice}.onnx"
        if (path := download_model(VOICE_REPOSITORY, [name, f"{name}.json"]) / name).is_file():
            return path
    raise UnavailableError(
        f"STORYBOOK_VOICE: {VOICE_REPOSITORY} has no voice {voice!r}. Example: en_US-john-medium."
    )
