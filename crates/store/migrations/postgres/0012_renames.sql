-- The rows of old_name were moved to new_name, as the jobs file of this host asked.
CREATE TABLE renames (
    old_name TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    new_name TEXT COLLATE "C" NOT NULL,
    host TEXT COLLATE "C" NOT NULL
);

-- The name that its job had when the run was made, if the job has been renamed since.
ALTER TABLE runs ADD COLUMN first_name TEXT COLLATE "C";
