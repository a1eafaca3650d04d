-- Milestones are copies, so that "known since" outlives the run that it names.
CREATE TABLE history (
    lane INTEGER PRIMARY KEY NOT NULL REFERENCES lanes,
    job_name TEXT NOT NULL,
    name TEXT NOT NULL,
    commit_id TEXT,
    tip_of TEXT,
    whole INTEGER NOT NULL,
    facts TEXT NOT NULL,
    comparison TEXT NOT NULL DEFAULT '{}',
    same_tests_as INTEGER REFERENCES lanes
);
CREATE INDEX history_by_name ON history (job_name, name);
CREATE INDEX history_by_same_tests ON history (same_tests_as);
CREATE TABLE standings (
    lane INTEGER NOT NULL REFERENCES lanes,
    position INTEGER NOT NULL,
    status TEXT NOT NULL,
    excused INTEGER NOT NULL,
    expected TEXT,
    since TEXT,
    last_good TEXT,
    PRIMARY KEY (lane, position)
) WITHOUT ROWID;
INSERT INTO history (lane, job_name, name, commit_id, whole, facts)
SELECT
    lanes.id,
    job_name,
    coalesce(json_extract(spec, '$.suite') || '/', '') || json_extract(spec, '$.gpu_type')
        || coalesce('/' || json_extract(spec, '$.variant'), ''),
    json_extract(spec, '$.preparation.source.commit'),
    NOT (narrowed OR json_extract(spec, '$.preparation.source.dirty')),
    json_object(
        'milestone', json_object(
            'run', CAST(run AS TEXT),
            'commit', json_extract(spec, '$.preparation.source.commit'),
            'dirty', json_extract(spec, '$.preparation.source.dirty'),
            'snapshot', json_extract(spec, '$.preparation.source.snapshot'),
            'versions', json(coalesce(
                (SELECT versions FROM leases WHERE lane = lanes.id ORDER BY length(versions) DESC), '{}'
            ))
        ),
        'lane', lanes.id,
        'source', coalesce(
            json_extract(spec, '$.preparation.source.git'), json_extract(spec, '$.preparation.source.path')
        ),
        'user', user,
        'tip_of', NULL,
        'narrowed', narrowed,
        'args', json_extract(submission, '$.args'),
        'settings', json_extract(submission, '$.set'),
        'finished', NOT EXISTS (SELECT 1 FROM problems WHERE lane = lanes.id)
            AND NOT EXISTS (SELECT 1 FROM counts WHERE lane = lanes.id AND outcome = 'not_run')
    )
FROM lanes JOIN runs ON runs.id = run
WHERE lanes.verdict IS NOT NULL AND total IS NOT NULL;
