"""Random sequences of diary actions keep each photo in one entry, and all typed text."""

import datetime as dt
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from storybook import Settings, Studio, edits
from storybook.diary import Diary
from storybook.errors import ConflictError
from storybook.pipeline.model_provider import ModelProvider
from tests.diary.photo_fixtures import create_scene_image, save_photo
from tests.support.fake_models import FakeEngine

# (scene, capture time). The second is in a burst with the first, so it gets no page.
PHOTOS = [
    (20, "2024-04-01T09:00:00"),
    (20, "2024-04-01T09:00:01"),
    (21, "2024-04-01T15:00:00"),
    (22, "2024-04-02T09:00:00"),
    (23, "2024-04-02T15:00:00"),
    (24, None),
    (25, None),
]
DAYS = st.sampled_from([dt.date(2024, 4, day) for day in (1, 2, 3)])
INDICES = st.integers(0, 11)


def select_item(items, index):
    return items[index % len(items)]


class DiaryMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.temporary_directory = tempfile.TemporaryDirectory()
        directory = Path(self.temporary_directory.name)
        models = ModelProvider(Settings(home=directory / "library"), lambda _: FakeEngine())
        self.diary = Diary(Studio(models=models))
        self.library = self.diary.library
        self.paths = [
            save_photo(directory / f"{i}.jpg", create_scene_image(scene, 32 + i), taken_at)
            for i, (scene, taken_at) in enumerate(PHOTOS)
        ]
        self.typed_texts = []
        self.required_names = set()
        self.deleted_ids = set()

    def teardown(self):
        self.temporary_directory.cleanup()

    def list_books(self):
        return [*self.diary.entries(), *self.diary.list_undated_books()]

    def create_text(self):
        self.typed_texts.append(f"Typed{len(self.typed_texts)}.")
        return self.typed_texts[-1]

    def count_photo_names(self):
        return Counter(p.name for b in self.list_books() for p in self.diary.list_photos(b.id))

    def get_state(self):
        books = self.list_books()
        entries = {
            book.id: (
                book.date,
                book.title,
                [page.text for page in book.pages],
                self.diary.list_photos(book.id),
            )
            for book in books
        }
        return entries, set(self.diary.list_pending_entries())

    @initialize()
    def import_first_photos(self):
        paths = [*self.paths[:4], *self.paths[5:]]
        self.diary.add(paths, write=False).wait()
        self.required_names = {path.name for path in paths}

    @rule(indices=st.sets(st.integers(0, len(PHOTOS) - 1), min_size=1), day=st.none() | DAYS)
    def import_photos(self, indices, day):
        paths = [self.paths[index] for index in sorted(indices)]
        self.diary.add(paths, note=self.create_text(), undated=day, write=False).wait()

    @rule()
    def generate_text(self):
        self.diary.generate_entries().wait()

    @rule(book_index=INDICES, page_index=INDICES)
    def type_page_text(self, book_index, page_index):
        book = select_item(self.list_books(), book_index)
        page = select_item(book.pages, page_index)
        text = f"{page.text} {self.create_text()}"
        self.diary.studio.edit(book.id, edits.set_text, page.id, text)

    @rule(book_index=INDICES)
    def type_title(self, book_index):
        book = select_item(self.list_books(), book_index)
        if len(book.title) < 100:
            self.diary.studio.edit(book.id, edits.set_title, f"{book.title} {self.create_text()}")

    @rule(book_index=INDICES)
    def type_note(self, book_index):
        book = select_item(self.list_books(), book_index)
        self.diary.set_note(book.id, f"{book.request.hint} {self.create_text()}")

    @rule(book_index=INDICES, photo_index=st.none() | INDICES, day=DAYS)
    def move_photos(self, book_index, photo_index, day):
        book = select_item(self.list_books(), book_index)
        photo = select_item(self.diary.list_photos(book.id), photo_index or 0)
        self.diary.set_date(book.id, day, None if photo_index is None else [photo.picture.id])

    @rule(book_index=INDICES, page_index=INDICES)
    def swap_photo(self, book_index, page_index):
        book = select_item(self.list_books(), book_index)
        for photo in self.diary.list_unselected_photos(book.id)[:1]:
            self.diary.swap(book.id, select_item(book.pages, page_index).id, photo.picture.id)

    @rule(book_index=INDICES)
    def import_again_and_restore(self, book_index):
        book = select_item(self.list_books(), book_index)
        names = {photo.name for photo in self.diary.list_photos(book.id)}
        self.library.delete(book.id)
        self.deleted_ids.add(book.id)
        self.diary.add([path for path in self.paths if path.name in names], write=False).wait()
        self.library.restore(book.id)

    @rule(book_index=INDICES)
    def restore_entry(self, book_index):
        if summaries := self.library.list_summaries(deleted=True):
            self.library.restore(select_item(summaries, book_index).id)

    @rule(book_index=INDICES, step_count=st.integers(1, 3))
    def undo_steps(self, book_index, step_count):
        book = select_item(self.list_books(), book_index)
        for _ in range(step_count):
            with suppress(ConflictError):
                if self.library.can_undo(book.id):
                    book = self.library.undo(book.id)

    @rule(book_index=INDICES)
    def redo_step(self, book_index):
        book = select_item(self.list_books(), book_index)
        with suppress(ConflictError):
            if self.library.can_redo(book.id):
                self.library.redo(book.id)

    @rule(book_index=INDICES)
    def redo_reverts_undo(self, book_index):
        book, state = select_item(self.list_books(), book_index), self.get_state()
        with suppress(ConflictError):
            if self.library.can_undo(book.id):
                self.library.undo(book.id)
                self.library.redo(book.id)
        assert self.get_state() == state

    @invariant()
    def check_each_photo_is_in_one_entry(self):
        counts = self.count_photo_names()
        # Undoing a restore, and the import before it, returns to the state after a deletion.
        deleted_ids = self.deleted_ids - {book.id for book in self.list_books()}
        deleted_names = {p.name for id_ in deleted_ids for p in self.diary.list_photos(id_)}
        assert set(counts.values()) == {1} and counts.keys() | deleted_names >= self.required_names
        page_names = []
        for book in self.list_books():
            names = {photo.picture.id: photo.name for photo in self.diary.list_photos(book.id)}
            page_names += [names[page.picture.id] for page in book.pages]
        assert len(page_names) == len(set(page_names))

    @invariant()
    def check_typed_text_is_in_entry_or_redo_stack(self):
        documents = [book.model_dump_json() for book in self.list_books()]
        with self.library.database.read_transaction() as connection:
            documents += [
                row[0]
                for row in connection.execute(
                    "SELECT document FROM history JOIN history_steps ON id = step_id"
                    " WHERE is_undone"
                )
            ]
        assert [text for text in self.typed_texts if text not in " ".join(documents)] == []


TestDiaryMachine = DiaryMachine.TestCase
TestDiaryMachine.settings = settings(max_examples=15, stateful_step_count=20)
