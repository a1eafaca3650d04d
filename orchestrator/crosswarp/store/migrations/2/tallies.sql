-- Nothing here but `unsummarised` points at a run, so pruning history changes no series.
CREATE TABLE label_values (
    label TEXT NOT NULL,
    job_name TEXT NOT NULL,
    value TEXT NOT NULL,
    used_at REAL NOT NULL,
    PRIMARY KEY (label, job_name, value)
) WITHOUT ROWID;
INSERT INTO label_values
SELECT DISTINCT 'job_name', '', json_extract(labels, '$.job_name'), strftime('%s') FROM tallies
WHERE json_extract(labels, '$.job_name') != 'other';

CREATE TABLE births (id INTEGER PRIMARY KEY AUTOINCREMENT, metric TEXT NOT NULL, labels TEXT NOT NULL);
CREATE TRIGGER note_birth AFTER INSERT ON tallies
BEGIN
    INSERT INTO births (metric, labels) VALUES (new.metric, new.labels);
END;
CREATE TABLE scrapers (name TEXT NOT NULL UNIQUE, last_birth INTEGER NOT NULL);

CREATE TABLE unsummarised (run INTEGER PRIMARY KEY REFERENCES runs);
CREATE TRIGGER await_summary AFTER UPDATE OF verdict ON runs
WHEN new.verdict IS NOT NULL AND (new.schedule IS NOT NULL OR NOT (new.narrowed OR new.verdict = 'cancelled'))
BEGIN
    INSERT INTO unsummarised VALUES (new.id) ON CONFLICT DO NOTHING;
END;
INSERT INTO unsummarised SELECT id FROM runs WHERE verdict != 'cancelled' AND NOT narrowed;

CREATE TABLE latest (
    job_name TEXT PRIMARY KEY,
    number INTEGER NOT NULL,
    own_branch INTEGER NOT NULL,
    samples TEXT NOT NULL
);
CREATE TABLE usual_compiles (job_name TEXT PRIMARY KEY, data TEXT NOT NULL);

CREATE TABLE nightlies (
    name TEXT PRIMARY KEY,
    cron TEXT NOT NULL,
    timezone TEXT NOT NULL,
    owed_at REAL NOT NULL,
    finished_at REAL,
    samples TEXT NOT NULL DEFAULT '[]'
);
CREATE TRIGGER expect_nightly AFTER INSERT ON schedules
BEGIN
    INSERT INTO nightlies (name, cron, timezone, owed_at)
    SELECT new.name, new.cron, new.timezone, new.due_at WHERE new.name NOT IN (SELECT name FROM nightlies);
    UPDATE nightlies SET cron = new.cron, timezone = new.timezone, owed_at = new.due_at
    WHERE name = new.name AND (cron, timezone) != (new.cron, new.timezone);
END;
CREATE TRIGGER forget_nightly AFTER DELETE ON schedules
BEGIN
    DELETE FROM nightlies WHERE name = old.name;
END;
