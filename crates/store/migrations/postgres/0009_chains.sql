-- The successes that a follower's run is owed to, as JSON.
ALTER TABLE runs ADD COLUMN follows TEXT COLLATE "C";
-- The job's `success_exits`, `grace` and `verify_timeout`, as JSON. Null for the defaults.
ALTER TABLE runs ADD COLUMN end_rules TEXT COLLATE "C";

-- The latest success of each of a join's leaders since the join's last run.
CREATE TABLE join_marks (
    job TEXT COLLATE "C" NOT NULL,
    leader TEXT COLLATE "C" NOT NULL,
    run BIGINT NOT NULL,
    date TEXT COLLATE "C" NOT NULL,
    slot BIGINT NOT NULL,
    local_slot TEXT COLLATE "C" NOT NULL,
    marked_at BIGINT NOT NULL,
    PRIMARY KEY (job, leader)
);
