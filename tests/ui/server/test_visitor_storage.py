import os
import secrets

import pytest

from storybook import Book, Page, StorybookError
from storybook.library import maintenance

MEGABYTE = 10**6


@pytest.fixture
def app_state(create_app):
    return create_app(hosted=True, visitor_megabytes=1).app_state


@pytest.fixture
def context(app_state, visitor_key):
    return app_state.create_context(visitor_key, "")


def add_large_book(library):
    return library.add(Book(pages=[Page(text="word " * 10_000) for _ in range(25)]))


def test_quota_counts_text(context):
    context.check_quota(0)
    add_large_book(context.library)
    with pytest.raises(StorybookError, match="limit is 1 MB"):
        context.check_quota(0)


def test_quota_ignores_free_database_pages(context):
    context.library.delete(add_large_book(context.library).id)
    maintenance.purge_deleted_books(context.library)
    assert context.library.database.path.stat().st_size > MEGABYTE
    context.check_quota(MEGABYTE // 2)


def test_downloads_are_evicted_and_do_not_fill_quota(app_state, context, visitor_key):
    paths = [context.temporary_files.reserve("book.pdf")[1] for _ in range(3)]
    for index, path in enumerate(paths):
        path.write_bytes(bytes(2 * MEGABYTE))
        os.utime(path, (index, index))
    app_state.create_context(visitor_key, "").check_quota(MEGABYTE // 2)
    assert [path.exists() for path in paths] == [False, False, True]


def test_unused_pictures_are_evicted_and_do_not_fill_quota(app_state, context, make_photos):
    pictures = context.library.pictures
    used_picture = pictures.add_photo(make_photos(1)[0])
    context.library.add(Book(pages=[Page(picture=used_picture)]))
    unused_ids = [pictures.add_bytes(os.urandom(MEGABYTE * 3 // 4)) for _ in range(4)]
    for index, picture in enumerate([used_picture, *unused_ids]):
        os.utime(pictures.get_path(picture), (index, index))
    app_state.prepare_upload(context.owner_id, MEGABYTE // 2)
    assert pictures.contains(used_picture)
    assert list(filter(pictures.contains, unused_ids)) == unused_ids[-1:]


def test_cleanup_deletes_only_expired_visitors(app_state, context, studio, make_photos):
    local_book = studio.tell(make_photos(1)).result()
    foreign_directory = app_state.visitors.root_directory / "wedding"
    foreign_directory.mkdir()
    for path in (foreign_directory, context.library.directory / "last-visit"):
        os.utime(path, (0, 0))
    active_directory = app_state.visitors.open_directory(secrets.token_hex(16))
    app_state.run_cleanup()
    assert set(app_state.visitors.root_directory.iterdir()) == {active_directory, foreign_directory}
    assert not (active_directory / "snapshots").exists()
    assert studio.library.get(local_book.id) == local_book
