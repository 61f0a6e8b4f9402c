-- The time of day that was asked for with a card's date.
ALTER TABLE cards ADD COLUMN not_before BIGINT;

-- How far the user's own ledger has been read for each quota. `reader` names the file, and its host.
CREATE TABLE ledger_reads (
    quota TEXT NOT NULL,
    reader TEXT NOT NULL,
    bookmark TEXT,
    problem TEXT,
    hint TEXT,
    PRIMARY KEY (quota, reader)
);

-- Finds a use by its source without reading the others.
CREATE INDEX uses_by_source ON uses (quota, account, source) WHERE source <> id;
