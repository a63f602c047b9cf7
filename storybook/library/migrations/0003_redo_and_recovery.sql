-- Pictures that existed when this database was created, so they belong to a lost database.
CREATE TABLE inherited_pictures (picture_id TEXT PRIMARY KEY) WITHOUT ROWID;

-- Undo and redo. A step is one user action, and has a `history` row for each book that it changed.
CREATE TABLE history_steps (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    action_id TEXT,  -- Shared by all saves of a job or diary action. NULL for a direct edit.
    book_count INTEGER NOT NULL DEFAULT 1,  -- A step with fewer rows than this cannot be applied.
    is_undone INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX history_steps_by_action ON history_steps (action_id);

-- A book's state before a step, or after it if the step is undone. NULL means unchanged.
ALTER TABLE history RENAME TO old_history;
CREATE TABLE history (
    book_id TEXT NOT NULL REFERENCES books ON DELETE CASCADE,
    step_id INTEGER NOT NULL REFERENCES history_steps,
    document TEXT NOT NULL,
    is_deleted INTEGER,
    is_pending INTEGER,
    photos TEXT,  -- Its diary_photos rows as JSON.
    PRIMARY KEY (book_id, step_id)
);
CREATE INDEX history_by_step ON history (step_id);

INSERT INTO history_steps (id) SELECT row_number() OVER () FROM old_history;
INSERT INTO history (book_id, step_id, document)
SELECT book_id, row_number() OVER (ORDER BY book_id, revision), document FROM old_history;
DROP TABLE old_history;

CREATE TRIGGER history_row_deleted AFTER DELETE ON history BEGIN
    DELETE FROM history_steps
    WHERE id = old.step_id AND NOT EXISTS (SELECT 1 FROM history WHERE step_id = old.step_id);
END;

-- The action that made the entry pending. Its generated text joins that action's step.
ALTER TABLE diary_unwritten ADD COLUMN action_id TEXT;

-- The views and the trigger of schema 2, changed to tolerate malformed JSON.
DROP VIEW diary_pictures;
CREATE VIEW diary_pictures (picture_id) AS
SELECT json_extract(picture, '$.id') FROM diary_photos WHERE json_valid(picture);

DROP VIEW diary_books;
CREATE VIEW diary_books AS
SELECT
    id, date,
    ifnull(CASE WHEN json_valid(document) THEN json_extract(document, '$.created_at') END, ''),
    title, cover
FROM books WHERE kind = 'diary' AND date = date(date, '+0 days') AND deleted_at IS NULL;

DROP TRIGGER diary_entry_listed;
CREATE TRIGGER diary_entry_listed AFTER INSERT ON diary_entries BEGIN
    INSERT INTO diary_search (rowid, title, note, words, seen)
    SELECT
        new.number,
        new.title,
        json_extract(valid_document, '$.request.hint'),
        group_concat(json_extract(page.value, '$.text'), ' '),
        group_concat(json_extract(page.value, '$.picture.description'), ' ')
    FROM (
        SELECT CASE WHEN json_valid(document) THEN document END AS valid_document
        FROM books WHERE id = new.book_id
    ) LEFT JOIN json_each(valid_document, '$.pages') AS page ON page.type = 'object';
END;

-- Undo can bring back a diary photo, so book_pictures now lists those too.
INSERT OR IGNORE INTO book_pictures
SELECT book_id, json_extract(picture, '$.id') FROM diary_photos WHERE json_valid(picture);

-- What later imports need from earlier ones. A Day One row outlives its book, which keeps a
-- deleted entry from returning, so it holds hashes and no text.
CREATE TABLE day_one_imports (
    book_id TEXT PRIMARY KEY,
    source_hash TEXT NOT NULL,
    book_hash TEXT NOT NULL,
    modified_at REAL NOT NULL
);
CREATE TABLE takeout_sidecars (member TEXT PRIMARY KEY, document TEXT NOT NULL);
CREATE TABLE takeout_undated_photos (member TEXT PRIMARY KEY, fingerprint TEXT NOT NULL);
