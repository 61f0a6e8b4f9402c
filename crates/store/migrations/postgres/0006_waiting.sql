-- The reason with its figures, as JSON. `detail` has it in words.
ALTER TABLE runs ADD COLUMN cause TEXT COLLATE "C";
-- The daemon that holds a pending run while it has no supervisor.
ALTER TABLE runs ADD COLUMN daemon TEXT COLLATE "C";
-- How far a pending run has come, as JSON.
ALTER TABLE runs ADD COLUMN progress TEXT COLLATE "C";

-- With these, no step reads all the runs that wait.
CREATE INDEX runs_held ON runs (daemon, id) WHERE daemon IS NOT NULL;
CREATE INDEX runs_unowned ON runs (outcome)
    WHERE outcome = 'pending' AND supervisor IS NULL AND daemon IS NULL;
CREATE INDEX runs_waiting ON runs (job, id) WHERE outcome = 'pending' AND supervisor IS NULL;
CREATE INDEX runs_supervised ON runs (job)
    WHERE outcome IN ('pending', 'running') AND supervisor IS NOT NULL;
CREATE INDEX runs_in_line ON runs (pool, ticket, id) WHERE outcome = 'pending' AND pool IS NOT NULL;
CREATE INDEX runs_seated ON runs (pool, ticket) WHERE outcome = 'running' AND pool IS NOT NULL;
