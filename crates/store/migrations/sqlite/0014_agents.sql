-- The session and the tokens of an agent's run, as JSON. It holds no prompt.
ALTER TABLE runs ADD COLUMN agent TEXT;

-- Each agent's allowance and its provider's latest refusal, as JSON.
CREATE TABLE agents (
    agent TEXT NOT NULL PRIMARY KEY,
    state TEXT NOT NULL
);
