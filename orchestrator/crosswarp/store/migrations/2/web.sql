CREATE TABLE sessions (digest TEXT PRIMARY KEY, token_digest TEXT NOT NULL, expires_at REAL NOT NULL);
CREATE INDEX failures_by_signature ON failures (signature);
CREATE INDEX leases_by_end ON leases (ended_at);
CREATE INDEX runs_in_brief ON runs (job_name, created_at, schedule, narrowed, verdict);
