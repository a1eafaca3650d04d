CREATE TABLE tokens (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    digest TEXT NOT NULL UNIQUE,
    created_at REAL NOT NULL,
    used_at REAL,
    joined INTEGER NOT NULL DEFAULT 0,
    revoked_at REAL
);
CREATE UNIQUE INDEX valid_tokens ON tokens (name) WHERE revoked_at IS NULL;
CREATE TABLE run_secrets (run INTEGER PRIMARY KEY REFERENCES runs, sealed TEXT NOT NULL);
CREATE TRIGGER forget_secrets AFTER UPDATE OF verdict ON runs WHEN new.verdict IS NOT NULL
BEGIN
    DELETE FROM run_secrets WHERE run = new.id;
END;
