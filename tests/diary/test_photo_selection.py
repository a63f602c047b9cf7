import datetime as dt

from storybook.diary.ingest import importer
from tests.diary.photo_fixtures import blur_image, create_scene_image, save_photo, shift_image

START_TIME = dt.datetime(2024, 4, 13, 8)


def get_time(**offset):
    return START_TIME + dt.timedelta(**offset)


def test_selection_is_sharp_varied_and_spread_over_day(diary, get_names_by_day, photo_directory):
    # 35 of the 50 bursts are in one hour. Every third burst and each first frame is blurred.
    for number in range(50):
        minutes = number if number < 35 else (number - 34) * 48
        image = create_scene_image(number)
        for frame in range(4):
            is_blurred = frame == 0 or number % 3 == 0
            photo = shift_image(blur_image(image) if is_blurred else image, frame * 2)
            name = f"{number}-{'soft' if is_blurred else 'sharp'}-{frame}.jpg"
            save_photo(photo_directory / name, photo, get_time(minutes=minutes, seconds=frame))
    diary.add([photo_directory], write=False).wait()
    (names,) = get_names_by_day().values()
    (entry,) = diary.entries()
    assert 5 <= len(names) <= 8
    assert all("sharp" in name for name in names)
    assert len({name.split("-")[0] for name in names}) == len(names)
    hours = [page.picture.taken_at.hour for page in entry.pages]
    assert hours == sorted(hours)
    assert hours[0] <= 9 and hours[-1] >= 18 and hours.count(8) <= 2
    assert len(diary.list_unselected_photos(entry.id)) == 200 - len(names)


def test_selection_prefers_distinct_scenes_to_repeated_scene(
    diary, get_names_by_day, photo_directory
):
    for number in range(24):
        save_photo(
            photo_directory / f"same{number}.jpg",
            shift_image(create_scene_image(0), number % 8),
            get_time(minutes=30 * number),
        )
    for number in range(1, 5):
        save_photo(
            photo_directory / f"other{number}.jpg", number, get_time(hours=3 * number, minutes=-50)
        )
    diary.add([photo_directory], write=False).wait()
    (names,) = get_names_by_day().values()
    assert 5 <= len(names) < 8
    assert sum(name.startswith("other") for name in names) == 4


def test_selection_keeps_all_distinct_photos_below_limit(diary, get_names_by_day, photo_directory):
    save_photo(photo_directory / "a.jpg", 0, get_time(seconds=0))
    save_photo(photo_directory / "b-a-second-later.jpg", 1, get_time(seconds=1))
    save_photo(photo_directory / "c-soft.jpg", blur_image(create_scene_image(2)), get_time(hours=1))
    save_photo(
        photo_directory / "d-same-view-later.jpg",
        shift_image(create_scene_image(0), 2),
        get_time(hours=2),
    )
    diary.add([photo_directory], write=False).wait()
    assert get_names_by_day() == {
        "2024-04-13": sorted(path.name for path in photo_directory.iterdir())
    }


def test_selection_drops_burst_frames_and_resized_copies(diary, get_names_by_day, photo_directory):
    save_photo(photo_directory / "soft.jpg", blur_image(create_scene_image(0)), get_time(seconds=0))
    save_photo(
        photo_directory / "sharp.jpg", shift_image(create_scene_image(0), 3), get_time(seconds=2)
    )
    save_photo(
        photo_directory / "original.jpg", create_scene_image(1, size_pixels=800), get_time(hours=1)
    )
    save_photo(photo_directory / "IMG-20240413-WA0001.jpg", create_scene_image(1, size_pixels=400))
    diary.add([photo_directory], write=False).wait()
    assert get_names_by_day() == {"2024-04-13": ["sharp.jpg", "original.jpg"]}


def test_add_reduces_only_unselected_photos(diary, photo_directory, monkeypatch):
    monkeypatch.setattr(importer, "UNSELECTED_SIZE_PIXELS", 100)
    for number in range(10):
        save_photo(photo_directory / f"{number}.jpg", 20 + number, get_time(hours=number))
    diary.add([photo_directory], write=False).wait()
    (entry,) = diary.entries()
    assert {page.picture.width for page in entry.pages} == {240}
    assert {photo.picture.width for photo in diary.list_unselected_photos(entry.id)} == {100}
