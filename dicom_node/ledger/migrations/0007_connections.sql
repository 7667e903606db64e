-- Each system that has called the node, with its last contact and the last time that it was turned away.
CREATE TABLE callers (
    protocol     TEXT NOT NULL, -- callers.Protocol
    name         TEXT NOT NULL, -- its AE title or its credential's name; empty if it did not get so far
    address      TEXT NOT NULL,
    accepted_at  REAL,
    rejected_at  REAL,
    rejection    TEXT,          -- callers.Rejection
    detail       TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (protocol, name, address)
) WITHOUT ROWID;
CREATE INDEX refusals_by_caller ON refusals (caller, last_at);

-- An echo does not show that a destination stores what it is sent. These tell of the last object.
ALTER TABLE destinations ADD COLUMN stored_at REAL;
ALTER TABLE destinations ADD COLUMN store_error TEXT NOT NULL DEFAULT '';

ALTER TABLE alarms ADD COLUMN ending TEXT; -- alarms.Ending
UPDATE alarms SET ending = 'over' WHERE cleared_at NOT NULL;

-- The function is search.search_text.
UPDATE studies SET search_text = search_text(search_text, patient_name);
