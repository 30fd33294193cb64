"""The tables of the SQLite store, and the triggers that keep its counts and its index."""

from service.store.base import INDEXED

_TAGGED_AT_ONCE = 256

# Where everything exists, this takes no lock and writes nothing.
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS documents (
    collection TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, UNIQUE (collection, key));
-- For rate limits: when each may next be used.
CREATE TABLE IF NOT EXISTS paces (name TEXT PRIMARY KEY, free_at REAL NOT NULL);
-- Documents by collection. SQLite counts rows by reading them all, and retention asks every second.
CREATE TABLE IF NOT EXISTS sizes (collection TEXT PRIMARY KEY, size INTEGER NOT NULL);
CREATE TRIGGER IF NOT EXISTS grow AFTER INSERT ON documents BEGIN
    INSERT INTO sizes VALUES (new.collection, 1)
        ON CONFLICT (collection) DO UPDATE SET size = size + 1; END;
CREATE TRIGGER IF NOT EXISTS shrink AFTER DELETE ON documents BEGIN
    UPDATE sizes SET size = size - 1 WHERE collection = old.collection; END;

CREATE TABLE IF NOT EXISTS indexed (
    key TEXT PRIMARY KEY, pool TEXT NOT NULL, size INTEGER NOT NULL, tags TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS tags (tag TEXT, key TEXT, PRIMARY KEY (tag, key)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS pools (
    pool TEXT PRIMARY KEY, documents INTEGER NOT NULL, size INTEGER NOT NULL) WITHOUT ROWID;
-- A document that is put again loses its former tags first.
CREATE TRIGGER IF NOT EXISTS index_anew BEFORE INSERT ON indexed BEGIN
    DELETE FROM indexed WHERE key = new.key; END;
CREATE TRIGGER IF NOT EXISTS add_tags AFTER INSERT ON indexed BEGIN
    INSERT INTO tags VALUES (new.pool, new.key);
    INSERT INTO pending VALUES (new.key);
    INSERT INTO pools VALUES (new.pool, 1, new.size)
        ON CONFLICT (pool) DO UPDATE SET documents = documents + 1, size = size + new.size; END;
CREATE TRIGGER IF NOT EXISTS drop_tags AFTER DELETE ON indexed BEGIN
    DELETE FROM tags WHERE key = old.key AND tag IN (SELECT value FROM json_each(old.tags));
    UPDATE pools SET documents = documents - 1, size = size - old.size WHERE pool = old.pool;
    DELETE FROM pools WHERE pool = old.pool AND documents = 0; END;
CREATE TRIGGER IF NOT EXISTS unindex AFTER DELETE ON documents WHEN old.collection = '{INDEXED}'
    BEGIN DELETE FROM indexed WHERE key = old.key; END;

-- A document's tags land on different pages, and a commit writes each page whole. So all but the
-- pool wait in `pending_tags`, and go into `tags` in batches.
CREATE TABLE IF NOT EXISTS pending (key TEXT NOT NULL);
CREATE VIEW IF NOT EXISTS pending_tags (tag, key) AS
    SELECT value, indexed.key FROM indexed, json_each(indexed.tags)
    WHERE indexed.key IN pending AND value <> pool;
-- Rowids start again at 1 in an empty table, so the newest is a count.
CREATE TRIGGER IF NOT EXISTS add_pending_tags AFTER INSERT ON pending
WHEN new.rowid >= {_TAGGED_AT_ONCE} BEGIN
    INSERT INTO tags SELECT * FROM pending_tags;
    DELETE FROM pending; END;

-- A row inserted here puts a document, or drops it if its value is NULL. A commit can so be one
-- statement, where each further one would wait for Python's GIL again.
CREATE VIEW IF NOT EXISTS changes (collection, key, value, size, tags) AS SELECT 0, 0, 0, 0, 0;
-- Three triggers, since INSERT ... SELECT ... WHERE would make a temporary table for each row.
CREATE TRIGGER IF NOT EXISTS drop_document INSTEAD OF INSERT ON changes WHEN new.value IS NULL BEGIN
    DELETE FROM documents WHERE collection = new.collection AND key = new.key; END;
CREATE TRIGGER IF NOT EXISTS put_document INSTEAD OF INSERT ON changes WHEN new.value NOT NULL BEGIN
    INSERT INTO documents VALUES (new.collection, new.key, new.value)
        ON CONFLICT (collection, key) DO UPDATE SET value = excluded.value; END;
CREATE TRIGGER IF NOT EXISTS put_index INSTEAD OF INSERT ON changes WHEN new.tags NOT NULL BEGIN
    INSERT INTO indexed VALUES (new.key, json_extract(new.tags, '$[0]'), new.size, new.tags); END;
"""
