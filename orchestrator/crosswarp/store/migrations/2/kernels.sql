CREATE TABLE kernel_needs (
    scope TEXT NOT NULL,
    test TEXT NOT NULL,
    selection TEXT NOT NULL,
    seen_at REAL NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (scope, test)
);
CREATE INDEX kernel_needs_by_age ON kernel_needs (seen_at);
CREATE TABLE kernel_programs (
    scope TEXT NOT NULL,
    kernel TEXT NOT NULL,
    seen_at REAL NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (scope, kernel)
);
CREATE INDEX kernel_programs_by_age ON kernel_programs (seen_at);
