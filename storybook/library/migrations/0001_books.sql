CREATE TABLE books (
    id TEXT PRIMARY KEY,
    document TEXT NOT NULL,  -- The Book as JSON. The columns after it repeat parts, for listing.
    title TEXT NOT NULL,
    kind TEXT NOT NULL,
    date TEXT,
    page_count INTEGER NOT NULL,
    cover TEXT,
    updated_at REAL NOT NULL,
    deleted_at REAL
);
CREATE INDEX books_by_change ON books (deleted_at, updated_at);

-- Earlier revisions, for undo.
CREATE TABLE history (
    book_id TEXT NOT NULL REFERENCES books ON DELETE CASCADE,
    revision INTEGER NOT NULL,
    document TEXT NOT NULL,
    PRIMARY KEY (book_id, revision)
);

-- Every picture that a book has ever held. A file that no row names may be removed.
CREATE TABLE book_pictures (
    book_id TEXT NOT NULL REFERENCES books ON DELETE CASCADE,
    picture_id TEXT NOT NULL,
    PRIMARY KEY (book_id, picture_id)
) WITHOUT ROWID;
CREATE INDEX book_pictures_by_picture ON book_pictures (picture_id);

CREATE TABLE characters (
    name TEXT PRIMARY KEY,
    document TEXT NOT NULL,
    picture_id TEXT
);

-- What a writer saw in a picture, so that each is looked at once.
CREATE TABLE notes (
    picture_id TEXT NOT NULL,
    writer TEXT NOT NULL,
    note TEXT NOT NULL,
    PRIMARY KEY (picture_id, writer)
) WITHOUT ROWID;
