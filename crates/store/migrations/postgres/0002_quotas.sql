-- A quota that is used without accounts has the account ''.

-- Each quota that has been used, with the zone that it was first used in.
CREATE TABLE quotas (
    quota TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    zone TEXT COLLATE "C" NOT NULL
);

CREATE TABLE quota_accounts (
    quota TEXT COLLATE "C" NOT NULL,
    account TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (quota, account)
);

-- Here the account '' holds every account.
CREATE TABLE holds (
    quota TEXT COLLATE "C" NOT NULL,
    account TEXT COLLATE "C" NOT NULL,
    held_since BIGINT NOT NULL,
    held_until BIGINT NOT NULL,
    PRIMARY KEY (quota, account)
);

-- What was really spent, by runs, by cards that have started, and elsewhere.
CREATE TABLE uses (
    quota TEXT COLLATE "C" NOT NULL,
    account TEXT COLLATE "C" NOT NULL,
    id TEXT COLLATE "C" NOT NULL,
    used_at BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    run BIGINT,
    source TEXT COLLATE "C",
    noted_at BIGINT NOT NULL,
    misdated BIGINT,
    PRIMARY KEY (quota, account, id)
);
CREATE INDEX uses_in_time ON uses (quota, account, used_at, id, cost);
CREATE INDEX uses_by_run ON uses (run) WHERE run IS NOT NULL;
CREATE INDEX uses_misdated ON uses (quota, account, misdated) WHERE misdated IS NOT NULL;

-- Kept for good, so that an id is never used twice.
CREATE TABLE cards (
    quota TEXT COLLATE "C" NOT NULL,
    account TEXT COLLATE "C" NOT NULL,
    id TEXT COLLATE "C" NOT NULL,
    state TEXT COLLATE "C" NOT NULL,
    cost BIGINT NOT NULL,
    ready BIGINT NOT NULL,
    pinned BIGINT NOT NULL,
    wanted TEXT COLLATE "C",
    booked_date TEXT COLLATE "C" NOT NULL,
    booked_for BIGINT NOT NULL,
    turn BIGINT NOT NULL,
    booked_at BIGINT NOT NULL,
    changed_at BIGINT NOT NULL,
    started_at BIGINT,
    run BIGINT,
    source TEXT COLLATE "C",
    moves BIGINT NOT NULL,
    PRIMARY KEY (quota, account, id)
);
CREATE INDEX cards_by_state ON cards (quota, account, state, changed_at);

-- Apart from the cards, which are read and rewritten far more often.
CREATE TABLE card_data (
    quota TEXT COLLATE "C" NOT NULL,
    account TEXT COLLATE "C" NOT NULL,
    id TEXT COLLATE "C" NOT NULL,
    first_data TEXT COLLATE "C",
    data TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (quota, account, id)
);

CREATE TABLE card_moves (
    quota TEXT COLLATE "C" NOT NULL,
    account TEXT COLLATE "C" NOT NULL,
    id TEXT COLLATE "C" NOT NULL,
    number BIGINT NOT NULL,
    moved_at BIGINT NOT NULL,
    state TEXT COLLATE "C" NOT NULL,
    booked_date TEXT COLLATE "C" NOT NULL,
    why TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (quota, account, id, number)
);
