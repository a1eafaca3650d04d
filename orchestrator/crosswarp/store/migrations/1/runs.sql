CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL,
    job_name TEXT NOT NULL,
    user TEXT NOT NULL,
    owner TEXT NOT NULL,
    submission TEXT NOT NULL,
    narrowed INTEGER NOT NULL,
    cancel_requested INTEGER NOT NULL DEFAULT 0,
    created_at REAL NOT NULL,
    finished_at REAL,
    verdict TEXT
);
CREATE INDEX unfinished_runs ON runs (owner) WHERE verdict IS NULL;
CREATE TABLE lanes (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs,
    spec TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'queued',
    total INTEGER,
    max_failures INTEGER NOT NULL DEFAULT 0,
    junitxml TEXT,
    compiler_startup REAL NOT NULL DEFAULT 0,
    started_at REAL,
    finished_at REAL,
    verdict TEXT
);
CREATE INDEX lanes_by_run ON lanes (run);
CREATE TABLE leases (
    id INTEGER PRIMARY KEY,
    lane INTEGER NOT NULL REFERENCES lanes,
    agent TEXT NOT NULL,
    host TEXT NOT NULL,
    card TEXT,
    model TEXT,
    declared INTEGER NOT NULL,
    versions TEXT NOT NULL DEFAULT '{}',
    device TEXT,
    acknowledged INTEGER NOT NULL DEFAULT 0,
    started_at REAL NOT NULL,
    ended_at REAL
);
CREATE INDEX leases_by_lane ON leases (lane);
CREATE TABLE tests (
    lane INTEGER NOT NULL REFERENCES lanes,
    position INTEGER NOT NULL,
    name TEXT NOT NULL,
    decided_by INTEGER REFERENCES attempts,
    PRIMARY KEY (lane, position)
) WITHOUT ROWID;
CREATE TABLE attempts (
    id INTEGER PRIMARY KEY,
    lane INTEGER NOT NULL REFERENCES lanes,
    position INTEGER NOT NULL,
    lease INTEGER NOT NULL REFERENCES leases,
    worker TEXT NOT NULL,
    started_at REAL NOT NULL,
    outcome TEXT,
    seconds REAL NOT NULL DEFAULT 0,
    compile_seconds REAL NOT NULL DEFAULT 0,
    autotune_seconds REAL NOT NULL DEFAULT 0,
    signal TEXT,
    report TEXT NOT NULL DEFAULT '',
    output TEXT NOT NULL DEFAULT ''
);
CREATE INDEX attempts_by_test ON attempts (lane, position);
CREATE INDEX open_attempts ON attempts (lease, position) WHERE outcome IS NULL;
CREATE TABLE failures (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs,
    attempt INTEGER NOT NULL UNIQUE REFERENCES attempts,
    kind TEXT NOT NULL,
    signature TEXT NOT NULL,
    message TEXT NOT NULL
);
CREATE INDEX failures_by_run ON failures (run);
CREATE TABLE compiles (
    run INTEGER NOT NULL REFERENCES runs,
    number INTEGER NOT NULL,
    lane INTEGER NOT NULL REFERENCES lanes,
    lease INTEGER NOT NULL REFERENCES leases,
    position INTEGER,
    data TEXT NOT NULL,
    UNIQUE (run, number)
);
CREATE INDEX compiles_by_lane ON compiles (lane);
CREATE TABLE recipes (digest TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE counts (
    lane INTEGER NOT NULL REFERENCES lanes,
    outcome TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (lane, outcome)
) WITHOUT ROWID;
CREATE TABLE problems (
    lane INTEGER NOT NULL REFERENCES lanes,
    message TEXT NOT NULL,
    log TEXT NOT NULL,
    signal TEXT,
    fatal INTEGER NOT NULL,
    farm INTEGER NOT NULL,
    unless_failed INTEGER NOT NULL,
    UNIQUE (lane, message)
);
CREATE TABLE notes (lane INTEGER NOT NULL REFERENCES lanes, message TEXT NOT NULL, UNIQUE (lane, message));
CREATE TABLE logs (lane INTEGER NOT NULL REFERENCES lanes, title TEXT NOT NULL, text TEXT NOT NULL);
CREATE INDEX logs_by_lane ON logs (lane);
CREATE TABLE agents (id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, registration TEXT NOT NULL);
CREATE TABLE gpu_types (name TEXT PRIMARY KEY, vendor TEXT);
CREATE TABLE tallies (
    metric TEXT NOT NULL,
    labels TEXT NOT NULL,
    value REAL NOT NULL,
    PRIMARY KEY (metric, labels)
) WITHOUT ROWID;
