-- The name that a signed report prints, where it is not `name`.
ALTER TABLE users ADD COLUMN full_name TEXT NOT NULL DEFAULT '';

-- Who a person is at the OpenID provider. Both are NULL for a local account.
ALTER TABLE users ADD COLUMN issuer TEXT;
ALTER TABLE users ADD COLUMN subject TEXT;
CREATE UNIQUE INDEX users_by_subject ON users (issuer, subject);

-- NULL if no user answers for the token. The audit trail knows who made each earlier one.
ALTER TABLE tokens ADD COLUMN owner_id INTEGER REFERENCES users ON DELETE CASCADE;
UPDATE tokens SET owner_id = (
    SELECT users.id FROM users JOIN audit ON audit.actor = users.name
    WHERE action = 'add-token' AND detail = tokens.name || ', ' || tokens.role AND at = tokens.created_at
      AND users.role = 'administrator' AND users.created_at <= tokens.created_at
);

-- The entries that hold the words of a search.
CREATE INDEX audit_searches ON audit (detail, action) WHERE study_uid IS NULL AND detail != '';
