-- A notice that one channel has yet to take. A channel is a name, never an address.
CREATE TABLE letters (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sender TEXT NOT NULL,
    channel TEXT NOT NULL,
    due BIGINT NOT NULL,
    kind TEXT NOT NULL,
    topic TEXT NOT NULL,
    job TEXT,
    run BIGINT,
    sentence TEXT NOT NULL,
    events BIGINT NOT NULL,
    first_at BIGINT NOT NULL,
    last_at BIGINT NOT NULL
);
CREATE INDEX letters_by_route ON letters (sender, channel, due);
CREATE INDEX letters_by_topic ON letters (topic, due);

-- How delivery on each channel has been going.
CREATE TABLE channels (
    sender TEXT NOT NULL,
    channel TEXT NOT NULL,
    courier TEXT,
    failures BIGINT NOT NULL,
    retry_at BIGINT,
    problem TEXT,
    rested_at BIGINT,
    PRIMARY KEY (sender, channel)
) WITHOUT ROWID;

-- What has been said on each topic, by which repeats are folded and a recovery is known.
CREATE TABLE streaks (
    topic TEXT PRIMARY KEY,
    troubles BIGINT NOT NULL,
    since BIGINT NOT NULL,
    notices BIGINT NOT NULL,
    relapses BIGINT NOT NULL,
    due BIGINT NOT NULL,
    was_troubled BIGINT NOT NULL
) WITHOUT ROWID;
