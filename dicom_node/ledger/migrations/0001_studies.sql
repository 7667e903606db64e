-- Times are seconds since 1970, UTC. Files are named relative to the spool.
-- AUTOINCREMENT where a number is shown in logs or URLs: a deleted one is never given out again.

CREATE TABLE studies (
    id                INTEGER PRIMARY KEY AUTOINCREMENT,
    uid               TEXT NOT NULL UNIQUE,
    patient_id        TEXT NOT NULL,
    patient_name      TEXT NOT NULL,
    accession         TEXT NOT NULL,
    description       TEXT NOT NULL,
    study_date        TEXT NOT NULL,              -- YYYYMMDD, or empty
    study_time        TEXT NOT NULL,
    search_text       TEXT NOT NULL DEFAULT '',   -- search.searchable of name, ID, accession and description
    caller            TEXT NOT NULL,              -- who sent the first image
    priority          INTEGER NOT NULL DEFAULT 0, -- highest first
    state             TEXT NOT NULL,              -- states.Study, derived from the tables below
    verdict           TEXT,                       -- 'ignored', 'conflict' or 'cancelled' while no result is due
    reason            TEXT NOT NULL DEFAULT '',   -- why, in words
    exempt            INTEGER NOT NULL DEFAULT 0, -- an administrator wants it analysed, whatever the site's rules
    chosen_series     TEXT,                       -- an administrator's choice
    ordered           INTEGER NOT NULL DEFAULT 0, -- an administrator awaits a result, even one that says the same
    outcome           TEXT,                       -- status of the current result
    nodule_count      INTEGER,
    image_count       INTEGER NOT NULL DEFAULT 0,
    frame_count       INTEGER NOT NULL DEFAULT 0,
    pace_seconds      REAL NOT NULL DEFAULT 0,    -- recent time between two images
    first_image_at    REAL NOT NULL,
    last_image_at     REAL NOT NULL,
    review_at         REAL,                       -- when the scheduler looks next
    delivered_at      REAL,                       -- when the current result had reached every destination
    delivery_seconds  REAL,                       -- from the last image before that result to delivered_at
    files_removed_at  REAL
);
CREATE INDEX studies_by_arrival ON studies (last_image_at);
CREATE INDEX studies_by_state ON studies (state, last_image_at);
CREATE INDEX studies_by_outcome ON studies (outcome, last_image_at);
CREATE INDEX studies_by_patient ON studies (patient_id);
CREATE INDEX studies_by_accession ON studies (accession);
CREATE INDEX studies_by_delivery ON studies (delivered_at, delivery_seconds) WHERE delivered_at IS NOT NULL;
CREATE INDEX studies_to_review ON studies (review_at) WHERE review_at IS NOT NULL;
CREATE INDEX studies_with_files ON studies (last_image_at) WHERE files_removed_at IS NULL;

CREATE TABLE series (
    id           INTEGER PRIMARY KEY,
    study_id     INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
    uid          TEXT NOT NULL,
    number       INTEGER,
    modality     TEXT NOT NULL,
    description  TEXT NOT NULL,
    caller       TEXT NOT NULL,
    image_count  INTEGER NOT NULL DEFAULT 0,
    candidate    INTEGER NOT NULL DEFAULT 0, -- it could be analysed
    chosen       INTEGER NOT NULL DEFAULT 0,
    reason       TEXT NOT NULL DEFAULT '', -- why it was or was not chosen
    UNIQUE (study_id, uid)
);

CREATE TABLE images (
    id          INTEGER PRIMARY KEY,
    study_id    INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
    uid         TEXT NOT NULL,
    series_uid  TEXT NOT NULL,
    sop_class   TEXT NOT NULL,
    syntax      TEXT NOT NULL,
    pixel_crc   INTEGER,       -- of the pixel data as it was encoded; NULL unless it is a CT image
    header      TEXT NOT NULL, -- ImageHeader, as JSON
    file        TEXT,          -- NULL once retention has removed it
    UNIQUE (study_id, uid)
);

-- Retention folds a study's image rows into one, so that the study is still known when it is sent again.
CREATE TABLE folded_images (
    study_id  INTEGER PRIMARY KEY REFERENCES studies ON DELETE CASCADE,
    images    BLOB NOT NULL -- a JSON list of the rows, compressed by zlib
);

CREATE TABLE jobs (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    study_id    INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
    state       TEXT NOT NULL,              -- states.Job
    basis       TEXT NOT NULL,              -- JSON: basis.Basis
    stacks      TEXT NOT NULL,              -- JSON: the candidates, best first; emptied by retention
    failures    INTEGER NOT NULL DEFAULT 0,
    created_at  REAL NOT NULL,
    offered_at  REAL NOT NULL               -- no worker gets it before then
);
CREATE INDEX jobs_by_study ON jobs (study_id);
CREATE INDEX jobs_by_state ON jobs (state, offered_at);

CREATE TABLE attempts (
    id          INTEGER PRIMARY KEY,
    job_id      INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    worker      TEXT NOT NULL,
    lease       TEXT NOT NULL UNIQUE, -- SHA-256 of the secret that the worker holds
    stage       TEXT NOT NULL DEFAULT '',
    started_at  REAL NOT NULL,
    expires_at  REAL NOT NULL,
    ended_at    REAL,
    outcome     TEXT,                 -- 'done', 'failed' or 'stopped'
    error       TEXT NOT NULL DEFAULT ''
);
CREATE INDEX attempts_by_job ON attempts (job_id);
CREATE INDEX attempts_open ON attempts (expires_at) WHERE ended_at IS NULL;

CREATE TABLE results (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    study_id     INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
    job_id       INTEGER REFERENCES jobs ON DELETE CASCADE, -- NULL when no analysis was possible
    state        TEXT NOT NULL,    -- states.Result
    status       TEXT NOT NULL,    -- analysed, partly-analysed or not-analysed
    complete     INTEGER NOT NULL, -- nothing better is expected, so the short wait is enough
    created_at   REAL NOT NULL,
    released_at  REAL,
    last_image_at REAL,            -- when the images that it answers had come; NULL if an administrator ordered it
    findings     TEXT NOT NULL,    -- findings.json
    identity     TEXT NOT NULL     -- JSON: what a later result or a rejection note must know of this one
);
CREATE INDEX results_by_study ON results (study_id);
CREATE INDEX results_by_job ON results (job_id);
CREATE UNIQUE INDEX one_current_result ON results (study_id) WHERE state = 'current';

CREATE TABLE objects (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    result_id   INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
    kind        TEXT NOT NULL, -- a result kind, or 'rejection' for a note that takes this result back
    uid         TEXT NOT NULL,
    series_uid  TEXT NOT NULL,
    sop_class   TEXT NOT NULL,
    file        TEXT
);
CREATE INDEX objects_by_result ON objects (result_id);

CREATE TABLE deliveries (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    object_id    INTEGER NOT NULL REFERENCES objects ON DELETE CASCADE,
    destination  TEXT NOT NULL,
    state        TEXT NOT NULL,              -- states.Delivery
    tries        INTEGER NOT NULL DEFAULT 0, -- counted before sending: above 0, the object may have arrived
    failures     INTEGER NOT NULL DEFAULT 0,
    error        TEXT NOT NULL DEFAULT '',
    created_at   REAL NOT NULL,
    next_at      REAL NOT NULL,
    sent_at      REAL
);
CREATE INDEX deliveries_by_object ON deliveries (object_id);
CREATE INDEX deliveries_pending ON deliveries (destination, next_at) WHERE state = 'pending';

CREATE TABLE destinations (
    name        TEXT PRIMARY KEY,
    failures    INTEGER NOT NULL DEFAULT 0, -- in a row, to reach it at all
    error       TEXT NOT NULL DEFAULT '',
    down_since  REAL,
    next_at     REAL NOT NULL DEFAULT 0,
    reached_at  REAL
);

CREATE TABLE workers (
    name     TEXT PRIMARY KEY,
    version  TEXT NOT NULL,
    slots    INTEGER NOT NULL,
    seen_at  REAL NOT NULL
);

-- Each study's timeline.
CREATE TABLE events (
    id        INTEGER PRIMARY KEY,
    study_id  INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
    at        REAL NOT NULL,
    kind      TEXT NOT NULL,
    text      TEXT NOT NULL
);
CREATE INDEX events_by_study ON events (study_id);

-- What was sent and not taken; the same reason from the same caller is counted, not repeated.
CREATE TABLE refusals (
    id         INTEGER PRIMARY KEY,
    caller     TEXT NOT NULL,
    study_uid  TEXT NOT NULL, -- empty if it could not be read
    reason     TEXT NOT NULL,
    count      INTEGER NOT NULL DEFAULT 1,
    first_at   REAL NOT NULL,
    last_at    REAL NOT NULL,
    UNIQUE (study_uid, caller, reason)
);
CREATE INDEX refusals_by_time ON refusals (last_at);

CREATE TABLE alarms (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    kind         TEXT NOT NULL, -- alarms.Alarm
    subject      TEXT NOT NULL, -- a destination's name, a study's number, or empty; never patient data
    study_id     INTEGER REFERENCES studies ON DELETE CASCADE,
    text         TEXT NOT NULL, -- may name a patient
    raised_at    REAL NOT NULL,
    cleared_at   REAL,
    notified_at  REAL
);
CREATE UNIQUE INDEX alarms_open ON alarms (kind, subject) WHERE cleared_at IS NULL;
CREATE INDEX alarms_by_study ON alarms (study_id);

-- Switches that outlast a restart, such as a paused queue. A switch is on while its row exists.
CREATE TABLE switches (
    name   TEXT PRIMARY KEY,
    since  REAL NOT NULL
);
