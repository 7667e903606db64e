-- A `role` is an accounts.Role. A `secret_hash` is the SHA-256 of a random secret.

CREATE TABLE users (
    id             INTEGER PRIMARY KEY AUTOINCREMENT,
    name           TEXT NOT NULL UNIQUE COLLATE NOCASE,
    role           TEXT NOT NULL,
    password_hash  TEXT, -- in PHC format; NULL until an invitation is accepted
    created_at     REAL NOT NULL,
    logged_in_at   REAL
);

CREATE TABLE invitations (
    secret_hash  TEXT PRIMARY KEY,
    user_id      INTEGER REFERENCES users ON DELETE CASCADE, -- NULL for the first administrator
    expires_at   REAL NOT NULL
);

CREATE TABLE sessions (
    secret_hash  TEXT PRIMARY KEY,
    user_id      INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    expires_at   REAL NOT NULL
);

CREATE TABLE tokens (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    name         TEXT NOT NULL UNIQUE COLLATE NOCASE,
    role         TEXT NOT NULL,
    secret_hash  TEXT NOT NULL UNIQUE,
    created_at   REAL NOT NULL,
    used_at      REAL
);

CREATE TABLE failed_logins (
    name_hash  TEXT NOT NULL,
    address    TEXT NOT NULL,
    at         REAL NOT NULL
);

-- Who saw and did what. It outlives the users and the studies that it names.
CREATE TABLE audit (
    id         INTEGER PRIMARY KEY,
    at         REAL NOT NULL,
    actor      TEXT NOT NULL COLLATE NOCASE,
    address    TEXT NOT NULL,
    action     TEXT NOT NULL,
    study_uid  TEXT,
    detail     TEXT NOT NULL DEFAULT ''
);
CREATE INDEX audit_by_study ON audit (study_uid) WHERE study_uid IS NOT NULL;
CREATE INDEX audit_by_actor ON audit (actor);

-- None of these columns changes when an image arrives, so receiving does not pay for the index.
CREATE INDEX studies_to_search ON studies (id, state, outcome, first_image_at, search_text);
CREATE INDEX alarms_untold ON alarms (id) WHERE notified_at IS NULL OR notified_at < cleared_at;
