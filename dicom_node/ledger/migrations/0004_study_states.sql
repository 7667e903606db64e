-- `studies.state` alone now says where a study stands: states.STUDY_MOVES lists its moves. What an
-- administrator asked for, and how a series came, become records of their own.

-- While a study has a row here, the site's rules do not apply to it.
CREATE TABLE analysis_requests (
    study_id    INTEGER PRIMARY KEY REFERENCES studies ON DELETE CASCADE,
    state       TEXT NOT NULL, -- states.RequestState
    series_uid  TEXT           -- the administrator's choice, if there is one
);
INSERT INTO analysis_requests
SELECT id, CASE WHEN ordered THEN 'open' ELSE 'closed' END, chosen_series FROM studies WHERE exempt;

-- The node retrieved it as another study's prior, and no one has sent it since.
ALTER TABLE series ADD COLUMN retrieved INTEGER NOT NULL DEFAULT 0;
UPDATE series SET retrieved = 1 WHERE study_id IN (
    SELECT id FROM studies WHERE reason = 'Fetched as the prior of another study. It gets no result of its own.');

ALTER TABLE jobs RENAME COLUMN basis TO inputs;               -- JSON: JobInputs
ALTER TABLE results RENAME COLUMN identity TO as_predecessor; -- JSON: Predecessor
ALTER TABLE folded_images RENAME TO archived_headers;

-- The table is copied, since SQLite can drop a column only from release 3.35.
CREATE TABLE new_studies (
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
    state             TEXT NOT NULL,              -- states.StudyState
    reason            TEXT NOT NULL DEFAULT '',   -- why, for people only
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
INSERT INTO new_studies
SELECT id, uid, patient_id, patient_name, accession, description, study_date, study_time, search_text, caller,
       priority, state, reason, outcome, nodule_count, image_count, frame_count, pace_seconds, first_image_at,
       last_image_at, review_at, delivered_at, delivery_seconds, files_removed_at
FROM studies;
DELETE FROM sqlite_sequence WHERE name = 'new_studies';
UPDATE sqlite_sequence SET name = 'new_studies' WHERE name = 'studies';
DROP TABLE studies;
ALTER TABLE new_studies RENAME TO studies;

CREATE INDEX studies_by_arrival ON studies (last_image_at);
CREATE INDEX studies_by_state ON studies (state, last_image_at);
CREATE INDEX studies_by_outcome ON studies (outcome, last_image_at);
CREATE INDEX studies_by_patient ON studies (patient_id);
CREATE INDEX studies_by_accession ON studies (accession);
CREATE INDEX studies_by_delivery ON studies (delivered_at, delivery_seconds) WHERE delivered_at IS NOT NULL;
CREATE INDEX studies_to_review ON studies (review_at) WHERE review_at IS NOT NULL;
CREATE INDEX studies_with_files ON studies (last_image_at) WHERE files_removed_at IS NULL;
CREATE INDEX studies_to_search ON studies (id, state, outcome, first_image_at, search_text);
