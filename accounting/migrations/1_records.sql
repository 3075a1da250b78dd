-- This runs on SQLite and on PostgreSQL. Once released it must not change: its checksum is in every database.
-- Times are seconds since 1970. A column named record holds JSON, and the others are there to search and to add up.

-- Every write begins by updating this one row, so that two writers take turns.
CREATE TABLE writes (count BIGINT NOT NULL);
INSERT INTO writes VALUES (0);

-- Each pod that has had a node. All that is charged follows from these.
CREATE TABLE pods (
  uid TEXT PRIMARY KEY,
  job_uid TEXT NOT NULL,
  -- The same for the pods of the tasks that pay one job's price between them, and otherwise empty.
  gang TEXT NOT NULL,
  is_on_node BIGINT NOT NULL,
  record TEXT NOT NULL
);
CREATE INDEX pods_by_job ON pods (job_uid);
CREATE INDEX pods_by_gang ON pods (gang) WHERE gang <> '';
CREATE INDEX pods_on_nodes ON pods (uid) WHERE is_on_node = 1;

-- The jobs that have had a pod, and are not over.
CREATE TABLE open_jobs (
  uid TEXT PRIMARY KEY,
  namespace_uid TEXT NOT NULL,
  record TEXT NOT NULL
);

-- The jobs that are over. One that never ran has its end for its beginning.
CREATE TABLE jobs (
  uid TEXT PRIMARY KEY,
  namespace_uid TEXT NOT NULL,
  namespace TEXT NOT NULL,
  user_name TEXT NOT NULL,
  project TEXT NOT NULL,
  queue TEXT NOT NULL,
  workload TEXT NOT NULL,
  kind TEXT NOT NULL,
  name TEXT NOT NULL,
  outcome TEXT NOT NULL,
  cause TEXT NOT NULL,
  began BIGINT NOT NULL,
  ended BIGINT NOT NULL,
  runs BIGINT NOT NULL,
  cost DOUBLE PRECISION NOT NULL,
  has_advice BIGINT NOT NULL,
  record TEXT NOT NULL
);
CREATE INDEX jobs_by_end ON jobs (ended);
CREATE INDEX jobs_by_namespace ON jobs (namespace_uid, ended);
CREATE INDEX jobs_by_name ON jobs (namespace_uid, name, ended);
CREATE INDEX jobs_by_workload ON jobs (namespace_uid, workload, ended);
CREATE INDEX jobs_by_user ON jobs (user_name, ended);
CREATE INDEX jobs_by_project ON jobs (project, ended);
CREATE INDEX jobs_by_queue ON jobs (queue, ended);
CREATE INDEX jobs_by_outcome ON jobs (outcome, ended);
CREATE INDEX long_jobs ON jobs (ended) WHERE ended - began > 86400;

-- Their runs.
CREATE TABLE runs (
  job_uid TEXT NOT NULL,
  number BIGINT NOT NULL,
  project TEXT NOT NULL,
  queue TEXT NOT NULL,
  outcome TEXT NOT NULL,
  cause TEXT NOT NULL,
  started BIGINT NOT NULL,
  ended BIGINT NOT NULL,
  pods BIGINT NOT NULL,
  cost DOUBLE PRECISION NOT NULL,
  PRIMARY KEY (job_uid, number)
);

-- Their totals for each UTC day. The first of 1970 is day 0.
CREATE TABLE days (
  day BIGINT NOT NULL,
  namespace_uid TEXT NOT NULL,
  namespace TEXT NOT NULL,
  user_name TEXT NOT NULL,
  project TEXT NOT NULL,
  queue TEXT NOT NULL,
  workload TEXT NOT NULL,
  jobs DOUBLE PRECISION NOT NULL,
  runs DOUBLE PRECISION NOT NULL,
  cost DOUBLE PRECISION NOT NULL,
  cpu_hours DOUBLE PRECISION NOT NULL,
  gpu_hours DOUBLE PRECISION NOT NULL,
  started DOUBLE PRECISION NOT NULL,
  wait_seconds DOUBLE PRECISION NOT NULL,
  lost_cost DOUBLE PRECISION NOT NULL,
  lost_cpu_hours DOUBLE PRECISION NOT NULL,
  advised DOUBLE PRECISION NOT NULL,
  advised_cost DOUBLE PRECISION NOT NULL,
  saving DOUBLE PRECISION NOT NULL,
  followed DOUBLE PRECISION NOT NULL,
  predicted_cost DOUBLE PRECISION NOT NULL,
  real_cost DOUBLE PRECISION NOT NULL,
  predicted_seconds DOUBLE PRECISION NOT NULL,
  real_seconds DOUBLE PRECISION NOT NULL,
  expected DOUBLE PRECISION NOT NULL,
  start_error_seconds DOUBLE PRECISION NOT NULL,
  late DOUBLE PRECISION NOT NULL,
  PRIMARY KEY (day, namespace_uid, namespace, user_name, project, queue, workload)
);

-- Each namespace that has had a job, so that an administrator can name one that has been deleted.
CREATE TABLE namespaces (
  name TEXT NOT NULL,
  uid TEXT NOT NULL,
  PRIMARY KEY (name, uid)
);

-- The start that was first expected for each job, until that is over. The plan knows a job by a digest of its UID.
CREATE TABLE expected_starts (
  alias TEXT PRIMARY KEY,
  expected BIGINT NOT NULL,
  noted BIGINT NOT NULL
);
