-- Why a slot has this attempt, if not because of `retries`, as JSON.
ALTER TABLE runs ADD COLUMN retrying TEXT;
-- Whether `--force` asked for it.
ALTER TABLE runs ADD COLUMN forced BIGINT NOT NULL DEFAULT 0;
-- When a person acknowledged its failure, miss or starvation.
ALTER TABLE runs ADD COLUMN acked_at BIGINT;

-- What decides whose turn it is, for each job that shares a quota with others of its priority.
CREATE TABLE turns (
    job TEXT PRIMARY KEY,
    started_at BIGINT,
    refused_at BIGINT,
    refused_by TEXT,
    stopped_short BIGINT NOT NULL
) WITHOUT ROWID;
