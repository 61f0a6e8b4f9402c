-- Only a store that hosts share has rows here.

CREATE TABLE hosts (host TEXT COLLATE "C" PRIMARY KEY, heard_at BIGINT NOT NULL);

-- Each quota's rules and each pool's size, as JSON. A host that has them otherwise is refused.
CREATE TABLE agreements (
    kind TEXT COLLATE "C" NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    terms TEXT COLLATE "C" NOT NULL,
    since BIGINT NOT NULL,
    applied_by TEXT COLLATE "C",
    PRIMARY KEY (kind, name)
);
