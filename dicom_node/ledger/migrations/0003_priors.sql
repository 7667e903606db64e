-- JSON: priors.Priors, as far as the search has come. NULL if no prior is wanted.
ALTER TABLE jobs ADD COLUMN priors TEXT;
-- While this is set, offered_at is the end of the wait for the search.
ALTER TABLE jobs ADD COLUMN searching INTEGER NOT NULL DEFAULT 0;
CREATE INDEX jobs_searching ON jobs (id) WHERE searching AND state = 'queued';

-- The earlier studies that a job may read. Retention spares them while it is queued or running.
CREATE TABLE job_priors (
    job_id     INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    study_uid  TEXT NOT NULL,
    PRIMARY KEY (study_uid, job_id)
) WITHOUT ROWID;
CREATE INDEX job_priors_by_job ON job_priors (job_id);
