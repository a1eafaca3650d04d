ALTER TABLE runs ADD COLUMN concurrency TEXT;
ALTER TABLE runs ADD COLUMN schedule TEXT;
ALTER TABLE lanes ADD COLUMN waiting_since REAL;
ALTER TABLE leases ADD COLUMN other_cards TEXT NOT NULL DEFAULT '[]';
CREATE TABLE usage (user TEXT PRIMARY KEY, seconds REAL NOT NULL, at REAL NOT NULL);
CREATE INDEX runs_by_schedule ON runs (schedule) WHERE schedule IS NOT NULL;
CREATE TABLE schedules (
    name TEXT PRIMARY KEY,
    user TEXT NOT NULL,
    cron TEXT NOT NULL,
    timezone TEXT NOT NULL,
    submission TEXT NOT NULL,
    secrets TEXT NOT NULL,
    webhook TEXT,
    webhook_host TEXT,
    due_at REAL NOT NULL,
    note TEXT,
    webhook_note TEXT
);
CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    schedule TEXT NOT NULL,
    webhook TEXT NOT NULL,
    run INTEGER REFERENCES runs,
    text TEXT,
    tries INTEGER NOT NULL DEFAULT 0,
    due_at REAL NOT NULL DEFAULT 0
);
