-- A use keeps the date that it was given. After a wrong clock it also counts at `also_at`.
-- `contradicted_by` is the later time that the store had already seen when the use was written.
UPDATE uses SET used_at = misdated, misdated = used_at WHERE misdated IS NOT NULL;
ALTER TABLE uses RENAME COLUMN misdated TO also_at;
ALTER TABLE uses ADD COLUMN contradicted_by BIGINT;
CREATE INDEX uses_contradicted ON uses (quota, account, contradicted_by) WHERE contradicted_by IS NOT NULL;

-- A hold that was set in the future also lasts its length from this instant.
ALTER TABLE holds ADD COLUMN also_since BIGINT;

-- The latest successes of each job whose runs have been pruned.
CREATE TABLE done_marks (
    job TEXT COLLATE "C" NOT NULL,
    slot BIGINT NOT NULL,
    local_slot TEXT COLLATE "C" NOT NULL,
    ended_at BIGINT NOT NULL,
    PRIMARY KEY (job, slot)
);

-- Pauses that were lifted or replaced. A slot that fell due in one is not caught up.
CREATE TABLE past_pauses (
    job TEXT COLLATE "C" NOT NULL,
    since BIGINT NOT NULL,
    until BIGINT NOT NULL,
    note TEXT COLLATE "C",
    PRIMARY KEY (job, since)
);

-- The state directories that have used each host name. Only a shared store has rows here.
CREATE TABLE installations (
    host TEXT COLLATE "C" NOT NULL,
    installation TEXT COLLATE "C" NOT NULL,
    process TEXT COLLATE "C" NOT NULL,
    first_heard_at BIGINT NOT NULL,
    heard_at BIGINT NOT NULL,
    PRIMARY KEY (host, installation)
);

-- These two find the next card of a run without reading the others.
CREATE INDEX cards_waiting
    ON cards (quota, account, booked_for, turn, id, state, cost, pinned, booked_date, booked_at)
    WHERE state IN ('draft', 'queued');
CREATE INDEX runs_with_cards ON runs (job, slot, attempt, card_quota, card_id) WHERE card_id IS NOT NULL;
