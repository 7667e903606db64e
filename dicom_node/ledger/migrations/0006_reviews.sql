-- The whole of an analysis, as its worker handed it in. The ledger does not look inside.
CREATE TABLE records (
    result_id  INTEGER PRIMARY KEY REFERENCES results ON DELETE CASCADE,
    data       BLOB NOT NULL -- compressed by zlib
);

-- A reader's work on one result of the CAD.
CREATE TABLE reviews (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    study_id    INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
    result_id   INTEGER NOT NULL UNIQUE REFERENCES results ON DELETE CASCADE,
    state       TEXT NOT NULL,              -- states.ReviewState
    urgent      INTEGER NOT NULL,           -- the study has a priority
    urgency     INTEGER NOT NULL,           -- of the findings; highest first
    created_at  REAL NOT NULL,
    work        TEXT,                       -- JSON: Review; NULL until the first save
    revision    INTEGER NOT NULL DEFAULT 0, -- counts every change, so that a stale page cannot save
    holder      TEXT,                       -- the account of the reader who has it open
    held_until  REAL,
    failure     TEXT NOT NULL DEFAULT ''    -- why the last signature gave no result
);
CREATE INDEX reviews_by_study ON reviews (study_id);
CREATE UNIQUE INDEX one_live_review ON reviews (study_id) WHERE state != 'closed';
CREATE INDEX reviews_to_do ON reviews (urgent DESC, urgency DESC, id, study_id, created_at, state)
WHERE state IN ('unread', 'open');
CREATE INDEX reviews_held ON reviews (held_until) WHERE held_until NOT NULL;

-- What a worker has measured where a reader clicked. The review's work says which of these count.
CREATE TABLE measured_nodules (
    review_id  INTEGER NOT NULL REFERENCES reviews ON DELETE CASCADE,
    id         TEXT NOT NULL, -- r1, r2 and so on
    data       TEXT NOT NULL,
    PRIMARY KEY (review_id, id)
);

-- A signature never changes. It names its reader, since the account can be removed.
CREATE TABLE signatures (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    review_id  INTEGER NOT NULL REFERENCES reviews ON DELETE CASCADE,
    reader     TEXT NOT NULL, -- the account
    signature  TEXT NOT NULL, -- JSON: Signature
    work       TEXT NOT NULL, -- JSON: Review, as it was signed
    signed_at  REAL NOT NULL
);
CREATE INDEX signatures_by_review ON signatures (review_id);

-- Set if the job writes a signed review's result, and analyses nothing.
ALTER TABLE jobs ADD COLUMN signature_id INTEGER;
-- Set if the result is a verified one.
ALTER TABLE results ADD COLUMN signature_id INTEGER;
-- A destination takes verified results only, and so has not been given this one.
ALTER TABLE results ADD COLUMN awaits_signature INTEGER NOT NULL DEFAULT 0;
CREATE INDEX results_verified ON results (released_at) WHERE state = 'current' AND signature_id NOT NULL;

-- When a reader last needed a study's images, from which retention counts anew.
-- A prior may be here before it is among the studies.
CREATE TABLE readings (
    study_uid  TEXT PRIMARY KEY,
    at         REAL NOT NULL
) WITHOUT ROWID;
