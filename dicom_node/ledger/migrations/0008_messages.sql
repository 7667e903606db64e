-- An HL7 or FHIR message is an object of that kind, with no file: it is written from the ledger each time
-- that it is tried. Its `uid` is its control ID. Each is made for one destination.
CREATE TABLE messages (
    object_id  INTEGER PRIMARY KEY REFERENCES objects ON DELETE CASCADE,
    report     TEXT NOT NULL, -- the number under which the destination files it, and every update of it
    status     TEXT NOT NULL, -- messages.ReportStatus
    issued_at  REAL NOT NULL
);
