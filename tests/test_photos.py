import datetime as dt
import io
import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms

from storybook import limits, photos
from storybook.errors import PhotoError
from storybook.photos import collect_photos, inspect_photo, read_photo


def save_with_exif(path, taken=None, offset=None, gps=False, size=(40, 30)):
    exif = Image.Exif()
    if taken:
        exif.get_ifd(0x8769)[0x9003] = taken
    if offset:
        exif.get_ifd(0x8769)[0x9011] = offset
    if gps:
        exif.get_ifd(0x8825).update({1: "N", 2: (51.0, 30.0, 2.0)})
    Image.new("RGB", size, "teal").save(path, exif=exif, comment="secret", xmp=b"<x>secret</x>")
    return path


def compute_mean_difference(first, second):
    first, second = (np.asarray(image.resize((60, 40)), float) for image in (first, second))
    return np.abs(first - second).mean()


def test_read_photo_matches_expected_metadata(shared_data):
    directory = shared_data / "photo-files"
    for name, expected in json.loads((directory / "expected.json").read_text()).items():
        photo = read_photo(directory / name, max_side=200)
        info, image = photo.info, photo.image
        local = info.taken_at and info.taken_at.strftime("%Y-%m-%dT%H:%M:%S")
        expected_values = expected["width"], expected["height"], expected["taken_at"]
        assert (info.width, info.height, local) == expected_values, name
        assert image.width / image.height == pytest.approx(info.width / info.height, rel=0.02), name
        assert (image.mode, image.info) == ("RGB", {}), name


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tiff", ".avif"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        (2, "FLIP_LEFT_RIGHT"),
        (3, "ROTATE_180"),
        (5, "TRANSPOSE"),
        (6, "ROTATE_90"),
        (8, "ROTATE_270"),
    ],
)
def test_read_photo_applies_orientation(tmp_path, album, suffix, orientation, stored):
    upright = Image.open(album[0]).resize((120, 80))
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = tmp_path / f"turned{suffix}"
    upright.transpose(Image.Transpose[stored]).save(path, exif=exif)
    photo = read_photo(path)
    assert (photo.info.width, photo.info.height) == photo.image.size == (120, 80)
    assert compute_mean_difference(photo.image, upright) < 6


def test_read_photo_converts_wide_gamut(shared_data):
    path = shared_data / "photo-files/heic/IMG_5195.HEIC"
    converted = read_photo(path, 300).image
    raw = Image.open(path)
    assert "P3" in ImageCms.getProfileDescription(
        ImageCms.ImageCmsProfile(io.BytesIO(raw.info["icc_profile"]))
    )
    measure_saturation = lambda image: np.asarray(image.convert("HSV"))[..., 1].mean()  # noqa: E731
    assert measure_saturation(converted) > measure_saturation(raw.resize(converted.size)) * 1.03


def test_read_photo_scales_16_bit_and_flattens_alpha(tmp_path):
    Image.new("I;16", (8, 8), 32896).save(tmp_path / "grey.png")
    Image.new("RGBA", (8, 8), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    assert read_photo(tmp_path / "grey.png").image.getpixel((0, 0)) == (128, 128, 128)
    assert read_photo(tmp_path / "clear.png").image.getpixel((0, 0)) == (255, 255, 255)


def test_add_photo_strips_metadata_and_preserves_original(tmp_path, library):
    path = save_with_exif(tmp_path / "Été 1.JPG", "2024:05:01 23:59:00", gps=True)
    before = path.read_bytes()
    picture = library.pictures.add_photo(path)
    assert path.read_bytes() == before
    assert picture.taken_at == dt.datetime(2024, 5, 1, 23, 59)
    for copy in (
        library.pictures.get_path(picture),
        library.pictures.get_preview_path(picture, 320),
    ):
        assert b"Exif" not in copy.read_bytes()
        assert b"secret" not in copy.read_bytes()


@pytest.mark.parametrize(
    "timestamp", ["0000:00:00 00:00:00", "    :  :     :  :  ", "2024:13:45 10:00:00"]
)
def test_inspect_photo_ignores_invalid_time(tmp_path, timestamp):
    assert inspect_photo(save_with_exif(tmp_path / "a.jpg", timestamp)).taken_at is None


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"%PDF-1.7", "not a readable"), ("cut", "damaged"), (None, "No such file")],
)
def test_read_photo_error_names_file_and_cause(tmp_path, album, content, cause):
    path = tmp_path / "holiday.jpg"
    if content is not None:
        path.write_bytes(album[0].read_bytes()[:20_000] if content == "cut" else content)
    with pytest.raises(PhotoError, match=rf"holiday\.jpg.*{cause}"):
        read_photo(path)


def write_png_header(path, width, height):
    def build_chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = build_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + build_chunk(b"IDAT", b"") + build_chunk(b"IEND", b"")
    )
    return path


def test_limits_are_checked_before_decoding(tmp_path):
    with pytest.raises(PhotoError, match="260 megapixels"):
        inspect_photo(write_png_header(tmp_path / "vast.png", 16_200, 16_200))
    with (tmp_path / "heavy.jpg").open("wb") as file:
        file.truncate(limits.MAX_PHOTO_BYTES + 1)
    with pytest.raises(PhotoError, match="limit of 200 MB"):
        inspect_photo(tmp_path / "heavy.jpg")
    with pytest.raises(PhotoError, match="at most 100 photos"):
        collect_photos([tmp_path / "absent.jpg"] * 101)


def test_read_photo_accepts_200_megapixels(tmp_path):
    Image.new("L", (16_320, 12_240), 90).save(tmp_path / "big.jpg")
    photo = read_photo(tmp_path / "big.jpg")
    assert (photo.info.width, photo.image.size) == (16_320, (4096, 3072))


def test_collect_photos_sorts_directories_and_keeps_file_order(tmp_path):
    save_with_exif(tmp_path / "10.jpg")
    save_with_exif(tmp_path / "9.JPG")
    tokyo = save_with_exif(tmp_path / "z.jpg", "2024:04:14 05:00:00", "+09:00")
    london = save_with_exif(tmp_path / "a.jpg", "2024:04:13 22:00:00", "+01:00")
    (tmp_path / "._9.JPG").write_bytes(b"a resource fork")
    (tmp_path / "notes.txt").write_text("not a photo")
    collect_names = lambda *args: [photo.path.name for photo in collect_photos(*args)]  # noqa: E731
    assert collect_names([tmp_path]) == ["z.jpg", "a.jpg", "9.JPG", "10.jpg"]
    assert collect_names([london, tokyo]) == ["a.jpg", "z.jpg"]
    assert collect_names([london, tokyo], "taken") == ["z.jpg", "a.jpg"]


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "1", "I;16"])
def test_read_photo_strips_match_whole_image_decode(tmp_path, album, monkeypatch, mode):
    image = Image.open(album[0]).resize((600, 404))
    if mode == "I;16":
        image = Image.fromarray(np.asarray(image.convert("L"), np.uint16) * 257)
    image.convert(mode).save(tmp_path / "large.png")
    expected = read_photo(tmp_path / "large.png", 150).image
    monkeypatch.setattr(photos, "LARGE_IMAGE_PIXELS", 1000)
    monkeypatch.setattr(photos, "STRIP_PIXELS", 10_000)
    actual = read_photo(tmp_path / "large.png", 150).image
    assert actual.size == pytest.approx(expected.size, abs=1)
    assert compute_mean_difference(actual, expected) < 3


def test_read_photo_decodes_content_from_memory(album, tmp_path):
    photo = read_photo(tmp_path / "absent.jpg", content=album[0].read_bytes())
    assert photo.image == read_photo(album[0]).image
