-- The time of day that was asked for with a card's date.
ALTER TABLE cards ADD COLUMN not_before BIGINT;

-- How far the user's own ledger has been read for each quota. `reader` names the file, and its host.
CREATE TABLE ledger_reads (
    reader TEXT COLLATE "C" NOT NULL,
    quota TEXT COLLATE "C" NOT NULL,
    settings TEXT COLLATE "C" NOT NULL,
    bookmark TEXT COLLATE "C",
    problem TEXT COLLATE "C",
    hint TEXT COLLATE "C",
    PRIMARY KEY (reader, quota)
);

-- These find a use or a card by its source without reading the others.
CREATE INDEX uses_by_source ON uses (quota, account, source) WHERE source <> id;
CREATE INDEX cards_by_source ON cards (quota, account, source) WHERE source IS NOT NULL;
