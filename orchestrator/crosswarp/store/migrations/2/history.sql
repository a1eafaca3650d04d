CREATE INDEX runs_by_job ON runs (job_name);
