-- Few runs report a cost, and a month of them is read at once.
CREATE INDEX runs_with_cost ON runs (ended_at, id) WHERE cost IS NOT NULL;
