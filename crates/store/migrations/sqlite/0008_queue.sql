-- These four are set on each attempt at a run that `offpeak queue add` made, and null on any other.
-- Whether it was given a time.
ALTER TABLE runs ADD COLUMN queue_timed BIGINT;
-- The caller's `--id`.
ALTER TABLE runs ADD COLUMN queue_id TEXT;
-- The caller's `--card`.
ALTER TABLE runs ADD COLUMN queue_card TEXT;
-- Names the file, in its host's state directory, that holds its command and input.
ALTER TABLE runs ADD COLUMN request TEXT;
-- How many runs in a row were queued by runs, up to this one.
ALTER TABLE runs ADD COLUMN generation BIGINT NOT NULL DEFAULT 0;

CREATE INDEX runs_by_queue_id ON runs (job, queue_id, id) WHERE queue_id IS NOT NULL;
CREATE INDEX runs_by_request ON runs (request) WHERE request IS NOT NULL;
-- With these, no step reads all the queued runs.
CREATE INDEX runs_queued ON runs (id) WHERE origin = 'queue' AND outcome IN ('pending', 'running');
CREATE INDEX runs_queued_by_job ON runs (job, slot) WHERE origin = 'queue' AND outcome IN ('pending', 'running');
CREATE INDEX runs_queued_for_now ON runs (slot)
    WHERE origin = 'queue' AND outcome IN ('pending', 'running') AND queue_timed = 0;
CREATE INDEX runs_queued_and_lost ON runs (id)
    WHERE queue_timed IS NOT NULL AND acked_at IS NULL AND outcome NOT IN ('pending', 'running', 'succeeded');
DROP INDEX runs_waiting;
CREATE INDEX runs_waiting ON runs (job, id)
    WHERE outcome = 'pending' AND supervisor IS NULL AND origin <> 'queue';
