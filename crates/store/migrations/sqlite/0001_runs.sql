-- Instants are microseconds since 1970, and so are lengths of time.

-- One attempt at one slot, or one stretch of missed slots. It is open while ended_at is null.
CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    job TEXT NOT NULL,
    slot BIGINT NOT NULL,
    local_slot TEXT NOT NULL,
    due BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    origin TEXT NOT NULL,
    slots BIGINT NOT NULL,
    last_slot BIGINT NOT NULL,
    not_before BIGINT NOT NULL,
    paced BIGINT NOT NULL,
    outcome TEXT NOT NULL,
    reason TEXT,
    detail TEXT NOT NULL,
    notes TEXT NOT NULL,
    host TEXT NOT NULL,
    supervisor TEXT,
    heard_at BIGINT NOT NULL,
    process TEXT,
    timeout_at BIGINT,
    pool TEXT,
    ticket BIGINT,
    card_quota TEXT,
    card_id TEXT,
    started_at BIGINT,
    ended_at BIGINT,
    took BIGINT,
    exit_code BIGINT
);
CREATE INDEX runs_by_job ON runs (job, slot);
CREATE INDEX runs_by_slot ON runs (slot);
CREATE INDEX runs_open ON runs (ended_at, job) WHERE ended_at IS NULL;
CREATE INDEX runs_succeeded ON runs (job, outcome, slot) WHERE outcome = 'succeeded';
CREATE INDEX runs_failed ON runs (job, slot) WHERE outcome IN ('failed', 'timed_out', 'interrupted');
CREATE INDEX runs_stretches ON runs (slot) WHERE slots > 1;

-- How far each job's schedule has been accounted for, as JSON.
CREATE TABLE cursors (job TEXT PRIMARY KEY, state TEXT NOT NULL) WITHOUT ROWID;

-- The empty name pauses every job.
CREATE TABLE pauses (job TEXT PRIMARY KEY, since BIGINT NOT NULL, until BIGINT, note TEXT) WITHOUT ROWID;

-- When a host last started a catch-up.
CREATE TABLE paces (host TEXT PRIMARY KEY, started_at BIGINT NOT NULL) WITHOUT ROWID;

-- What happened to a daemon and its machine: starts, stops, sleeps, edits.
CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    host TEXT NOT NULL,
    kind TEXT NOT NULL,
    began_at BIGINT NOT NULL,
    ended_at BIGINT NOT NULL,
    detail TEXT NOT NULL
);
