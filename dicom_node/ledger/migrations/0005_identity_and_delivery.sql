-- Each distinct set of patient details that a study's images have carried.
CREATE TABLE identities (
    id            INTEGER PRIMARY KEY,
    study_id      INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
    patient_id    TEXT NOT NULL,
    issuer        TEXT NOT NULL,
    patient_name  TEXT NOT NULL,
    birth_date    TEXT NOT NULL,
    sex           TEXT NOT NULL,
    accession     TEXT NOT NULL,
    image_count   INTEGER NOT NULL DEFAULT 0, -- of those that carry it now
    outdated      INTEGER NOT NULL DEFAULT 0  -- it has been corrected, so nothing may leave under it
);
CREATE INDEX identities_by_study ON identities (study_id);

-- Release 0.1.0 kept only the first details. Where it saw others too, the timeline says so.
INSERT INTO identities
SELECT id, id, patient_id, '', patient_name, '', '', accession, image_count, EXISTS (
    SELECT 1 FROM events WHERE study_id = studies.id AND kind IN ('patient-conflict', 'patient-changed'))
FROM studies;

ALTER TABLE studies ADD COLUMN identity_in_doubt INTEGER NOT NULL DEFAULT 0;
UPDATE studies SET identity_in_doubt = 1 WHERE id IN (SELECT study_id FROM identities WHERE outdated);
UPDATE studies SET review_at = last_image_at
WHERE identity_in_doubt AND state NOT IN ('conflict', 'done', 'ignored', 'cancelled', 'withdrawn');

ALTER TABLE images ADD COLUMN identity_id INTEGER;
UPDATE images SET identity_id = study_id;

ALTER TABLE objects ADD COLUMN identity_id INTEGER;                   -- whose details it carries
ALTER TABLE objects ADD COLUMN takes_back INTEGER NOT NULL DEFAULT 0; -- a rejection note or notice of withdrawal
UPDATE objects SET identity_id = (SELECT study_id FROM results WHERE results.id = result_id),
                   takes_back = kind = 'rejection';

-- The sender has said that there is no more to come, as an upload does. A further image undoes that.
ALTER TABLE studies ADD COLUMN transfer_ended INTEGER NOT NULL DEFAULT 0;
-- The current result may be shown as reassuring. No nodules is not enough for that.
ALTER TABLE studies ADD COLUMN clear INTEGER NOT NULL DEFAULT 0;
UPDATE studies SET clear = 1 WHERE outcome = 'analysed' AND nodule_count = 0;

-- Set before each try, and unset again if that try is known to have stored nothing.
ALTER TABLE deliveries ADD COLUMN may_have_arrived INTEGER NOT NULL DEFAULT 0;
-- The destination refused it because it takes no object of this type.
ALTER TABLE deliveries ADD COLUMN unsupported INTEGER NOT NULL DEFAULT 0;
-- The delivery of the rejection note that names it.
ALTER TABLE deliveries ADD COLUMN note_id INTEGER;
UPDATE deliveries SET may_have_arrived = sent_at NOT NULL OR (tries > 0 AND state != 'refused'),
                      unsupported = state = 'refused' AND error LIKE '% is not accepted';
-- Where the destination has the outcome and the refused object's file has gone, nothing can be done any more.
UPDATE deliveries SET unsupported = 1
WHERE state = 'refused' AND (SELECT file FROM objects WHERE objects.id = object_id) IS NULL;
UPDATE deliveries SET note_id = (
    SELECT note.id FROM objects AS named JOIN objects AS rejection USING (result_id)
    JOIN deliveries AS note ON note.object_id = rejection.id
    WHERE named.id = deliveries.object_id AND NOT named.takes_back AND rejection.takes_back
      AND note.destination = deliveries.destination)
WHERE may_have_arrived;
CREATE INDEX deliveries_refused ON deliveries (object_id) WHERE state = 'refused' AND NOT unsupported;

-- Release 0.1.0 gave up on an object after five failures, which took 20 s. Those are still owed.
CREATE TEMPORARY TABLE given_up AS
SELECT deliveries.id, study_id FROM deliveries JOIN objects ON objects.id = object_id
JOIN results ON results.id = result_id JOIN studies ON studies.id = study_id
WHERE deliveries.state = 'refused' AND failures >= 5 AND file NOT NULL AND results.state = 'current'
  AND studies.state IN ('delivering', 'done', 'undelivered') AND NOT identity_in_doubt;
UPDATE deliveries SET state = 'pending' WHERE id IN (SELECT id FROM given_up);
UPDATE studies SET state = 'delivering' WHERE id IN (SELECT study_id FROM given_up);
DROP TABLE given_up;

ALTER TABLE workers ADD COLUMN model_digest TEXT NOT NULL DEFAULT '';

-- Enough of a deleted study to know the rest of it when that arrives. It holds digests of UIDs, and no text.
CREATE TABLE deleted_series (
    study_digest      BLOB NOT NULL,
    series_digest     BLOB NOT NULL,
    instance_digests  BLOB NOT NULL, -- one after the other
    deleted_at        REAL NOT NULL,
    arriving_until    REAL NOT NULL  -- until then, even a new series is part of the deleted transfer
);
CREATE INDEX deleted_series_by_study ON deleted_series (study_digest);
