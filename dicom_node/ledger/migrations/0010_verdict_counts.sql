-- What readers made of the CAD's marks: one row for each study whose current result is a verified one.
-- Reading it from each findings.json would take seconds, so the two triggers keep it in step with `results`.
CREATE TABLE verdict_counts (
    result_id  INTEGER PRIMARY KEY REFERENCES results ON DELETE CASCADE,
    signed_at  REAL NOT NULL, -- when its review was first signed: an amendment does not move it
    month      TEXT NOT NULL, -- of that time, in UTC, as YYYY-MM
    scanner    TEXT NOT NULL, -- empty if the images name none
    model      TEXT NOT NULL,
    shown      INTEGER NOT NULL,
    rejected   INTEGER NOT NULL,
    added      INTEGER NOT NULL
);
CREATE INDEX verdicts_by_month ON verdict_counts (month, scanner, model, shown, rejected, added);
CREATE INDEX verdicts_by_count ON verdict_counts (scanner, shown, rejected, added, signed_at);

CREATE TRIGGER count_verdicts AFTER UPDATE OF state ON results
WHEN new.state = 'current' AND new.signature_id NOT NULL
BEGIN
    INSERT OR REPLACE INTO verdict_counts
    SELECT new.id, at, strftime('%Y-%m', at, 'unixepoch'),
           trim(trim(coalesce(json_extract(new.findings, '$.scanner.manufacturer'), '') || ' '
                     || coalesce(json_extract(new.findings, '$.scanner.model'), ''))
                || coalesce(' (' || nullif(json_extract(new.findings, '$.scanner.station'), '') || ')', '')),
           trim(coalesce(json_extract(new.findings, '$.method'), '') || ' '
                || coalesce(json_extract(new.findings, '$.model_digest'), '')),
           shown, rejected, added
    FROM (SELECT min(signed_at) AS at FROM signatures
          WHERE review_id = (SELECT review_id FROM signatures WHERE id = new.signature_id)),
         (SELECT total(origin = 'cad') AS shown, total(origin = 'cad' AND verdict = 'rejected') AS rejected,
                 total(origin = 'reader' AND verdict IS NOT 'rejected') AS added
          FROM (SELECT json_extract(value, '$.origin') AS origin, json_extract(value, '$.verdict') AS verdict
                FROM json_each(new.findings, '$.review.marks')));
END;

CREATE TRIGGER forget_verdicts AFTER UPDATE OF state ON results WHEN new.state != 'current'
BEGIN
    DELETE FROM verdict_counts WHERE result_id = new.id;
END;

-- Secrets that must last as long as the ledger, and so go with its backup.
CREATE TABLE secrets (
    name    TEXT PRIMARY KEY,
    secret  BLOB NOT NULL
);
INSERT INTO secrets VALUES ('pseudonyms', randomblob(32));
