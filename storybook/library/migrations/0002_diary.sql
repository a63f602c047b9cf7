-- Every photo that was imported into the diary, whether or not it was given a page.
CREATE TABLE diary_photos (
    book_id TEXT NOT NULL REFERENCES books ON DELETE CASCADE,
    fingerprint TEXT NOT NULL,  -- The SHA-256 of the original file.
    name TEXT NOT NULL,
    date_source TEXT NOT NULL,
    picture TEXT NOT NULL,  -- The Picture as JSON.
    sharpness REAL NOT NULL,
    colours BLOB NOT NULL,
    PRIMARY KEY (book_id, fingerprint)
);
CREATE INDEX diary_photos_by_fingerprint ON diary_photos (fingerprint);

CREATE VIEW diary_pictures (picture_id) AS SELECT json_extract(picture, '$.id') FROM diary_photos;

-- Entries that wait for the writer. A blank page in any other entry is meant to be blank.
CREATE TABLE diary_unwritten (book_id TEXT PRIMARY KEY REFERENCES books ON DELETE CASCADE);

-- The diary is the books of kind 'diary' that have a date and are not in the bin. Triggers keep
-- this list of them, and the search index whose rowid is `number`.
CREATE TABLE diary_entries (
    number INTEGER PRIMARY KEY,
    book_id TEXT NOT NULL UNIQUE REFERENCES books ON DELETE CASCADE,
    date TEXT NOT NULL,
    created_at TEXT NOT NULL,
    title TEXT NOT NULL,
    cover TEXT
);
CREATE INDEX diary_entries_by_date ON diary_entries (date, created_at);

CREATE VIRTUAL TABLE diary_search USING fts5 (
    title, note, words, seen, tokenize = 'porter unicode61 remove_diacritics 2'
);

CREATE VIEW diary_books AS
SELECT id, date, json_extract(document, '$.created_at'), title, cover
FROM books WHERE kind = 'diary' AND date IS NOT NULL AND deleted_at IS NULL;

CREATE TRIGGER diary_book_added AFTER INSERT ON books BEGIN
    INSERT INTO diary_entries SELECT NULL, * FROM diary_books WHERE id = new.id;
END;

CREATE TRIGGER diary_book_changed AFTER UPDATE ON books BEGIN
    DELETE FROM diary_entries WHERE book_id = old.id;
    INSERT INTO diary_entries SELECT NULL, * FROM diary_books WHERE id = new.id;
END;

CREATE TRIGGER diary_entry_listed AFTER INSERT ON diary_entries BEGIN
    INSERT INTO diary_search (rowid, title, note, words, seen)
    SELECT
        new.number,
        new.title,
        json_extract(document, '$.request.hint'),
        group_concat(json_extract(page.value, '$.text'), ' '),
        group_concat(json_extract(page.value, '$.picture.description'), ' ')
    FROM books LEFT JOIN json_each(document, '$.pages') AS page
    WHERE books.id = new.book_id;
END;

CREATE TRIGGER diary_entry_unlisted AFTER DELETE ON diary_entries BEGIN
    DELETE FROM diary_search WHERE rowid = old.number;
END;

INSERT INTO diary_entries SELECT NULL, * FROM diary_books;
