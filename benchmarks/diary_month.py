"""Times `storybook diary` on a month of photos, per entry, beside one day alone.

python -m benchmarks.diary_month [--writer NAME] [--days N]
"""

import argparse
import tempfile
from pathlib import Path

from PIL import ExifTags, Image

from benchmarks.story import create_uncached_photos, time_process
from storybook import Settings
from storybook.writer.presets import DUO

_PHOTOS_PER_DAY = 2


def measure_import_seconds(writer: str, day_count: int) -> float:
    with tempfile.TemporaryDirectory() as directory:
        paths = create_uncached_photos(Path(directory), day_count * _PHOTOS_PER_DAY)
        for index, path in enumerate(paths):
            day_index, photo_index = divmod(index, _PHOTOS_PER_DAY)
            exif, timestamp = (
                Image.Exif(),
                f"2025:07:{day_index + 1:02} {10 + 4 * photo_index}:00:00",
            )
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = timestamp
            Image.open(path).copy().save(path, quality=90, exif=exif)
        settings = Settings(home=Path(directory), writer=writer)
        return time_process(["storybook", "diary", *map(str, paths)], settings)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--writer", default=DUO.name)
    parser.add_argument("--days", type=int, default=30, choices=range(2, 32), metavar="N")
    options = parser.parse_args()
    alone_seconds = measure_import_seconds(options.writer, 1)
    entry_seconds = measure_import_seconds(options.writer, options.days) / options.days
    print(
        f"One entry alone: {alone_seconds:.1f} s. In {options.days} days: {entry_seconds:.1f} s "
        f"an entry ({entry_seconds / alone_seconds:.2f} x)"
    )


if __name__ == "__main__":
    main()
