-- Only a store that hosts share has rows here.

CREATE TABLE hosts (host TEXT PRIMARY KEY, heard_at BIGINT NOT NULL);

-- Each quota's rules and each pool's size, as JSON. A host that has them otherwise is refused.
CREATE TABLE agreements (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    terms TEXT NOT NULL,
    since BIGINT NOT NULL,
    applied_by TEXT,
    PRIMARY KEY (kind, name)
);
