-- A row for each process of a benchmark.
CREATE TABLE measured (
    lane INTEGER NOT NULL REFERENCES lanes,
    lease INTEGER NOT NULL REFERENCES leases,
    data TEXT NOT NULL
);
CREATE INDEX measured_by_lane ON measured (lane, lease);
-- What a finished lane adds to its job's trends, and the step changes that it showed.
CREATE TABLE levels (
    lane INTEGER PRIMARY KEY NOT NULL REFERENCES lanes,
    on_branch INTEGER NOT NULL,
    data TEXT NOT NULL,
    steps TEXT NOT NULL
);
