-- The time of day that was asked for with a card's date.
ALTER TABLE cards ADD COLUMN not_before BIGINT;

-- How far the user's own ledger has been read for each quota. `reader` names the file, and its host.
CREATE TABLE ledger_reads (
    quota TEXT COLLATE "C" NOT NULL,
    reader TEXT COLLATE "C" NOT NULL,
    bookmark TEXT COLLATE "C",
    problem TEXT COLLATE "C",
    hint TEXT COLLATE "C",
    PRIMARY KEY (quota, reader)
);

-- Finds a use by its source without reading the others.
CREATE INDEX uses_by_source ON uses (quota, account, source) WHERE source <> id;
