-- A run may end days after its slot, and the digest is about what ended.
CREATE INDEX runs_ended ON runs (ended_at, id) WHERE ended_at IS NOT NULL;
