-- What a job says about its own run. The cost is in millionths of a US dollar.
ALTER TABLE runs ADD COLUMN summary TEXT;
ALTER TABLE runs ADD COLUMN cost BIGINT;
ALTER TABLE runs ADD COLUMN source TEXT;

-- The exact cost, if it is money. `cost` then has it in whole dollars, rounded up.
ALTER TABLE uses ADD COLUMN millionths BIGINT;
ALTER TABLE cards ADD COLUMN millionths BIGINT;
