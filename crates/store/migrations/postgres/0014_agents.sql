-- The session and the tokens of an agent's run, as JSON. It holds no prompt.
ALTER TABLE runs ADD COLUMN agent TEXT COLLATE "C";

-- Each agent's allowance and its provider's latest refusal, as JSON.
CREATE TABLE agents (
    agent TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    state TEXT COLLATE "C" NOT NULL
);
