CREATE TYPE bulk_action_kind AS ENUM ('retry', 'cancel');
CREATE TYPE bulk_action_status AS ENUM ('running', 'completed', 'stopped');

CREATE TABLE bulk_actions (
  id text NOT NULL,
  project_id text NOT NULL,
  environment_id text,
  action bulk_action_kind NOT NULL,
  filter jsonb NOT NULL,
  options jsonb NOT NULL,
  status bulk_action_status NOT NULL DEFAULT 'running',
  message text,
  last_run_id text NOT NULL DEFAULT '',
  total integer NOT NULL,
  is_capped boolean NOT NULL,
  done integer NOT NULL DEFAULT 0,
  skipped_count integer NOT NULL DEFAULT 0,
  skipped jsonb NOT NULL DEFAULT '[]',
  created_by text NOT NULL,
  created_at timestamptz(3) NOT NULL,
  due_at timestamptz(3) NOT NULL,
  ended_at timestamptz(3),
  CONSTRAINT bulk_actions_pkey PRIMARY KEY (id)
);
CREATE INDEX bulk_actions_running ON bulk_actions (project_id) WHERE ended_at IS NULL;

CREATE TABLE run_tags (
  project_id text NOT NULL,
  tag text NOT NULL,
  run_id text NOT NULL,
  CONSTRAINT run_tags_pkey PRIMARY KEY (project_id, tag, run_id)
);

--> step
CREATE FUNCTION add_run_tags() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO run_tags (project_id, tag, run_id) SELECT NEW.project_id, unnest(NEW.tags), NEW.id ON CONFLICT DO NOTHING;
  RETURN NULL;
END $$;

-- With a statement for each tag, every plan goes by the whole key.
CREATE FUNCTION remove_run_tags() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
  one text;
BEGIN
  FOREACH one IN ARRAY OLD.tags LOOP
    DELETE FROM run_tags WHERE project_id = OLD.project_id AND tag = one AND run_id = OLD.id;
  END LOOP;
  RETURN NULL;
END $$;

-- A run's tags never change, and a run with none calls neither function.
CREATE TRIGGER tagged_run_added AFTER INSERT ON runs FOR EACH ROW
WHEN (cardinality(NEW.tags) > 0) EXECUTE FUNCTION add_run_tags();

CREATE TRIGGER tagged_run_removed AFTER DELETE ON runs FOR EACH ROW
WHEN (cardinality(OLD.tags) > 0) EXECUTE FUNCTION remove_run_tags();

--> batches
WITH batch AS (SELECT id, project_id, tags FROM runs WHERE id > coalesce($1, '') ORDER BY id LIMIT 5000),
  added AS (INSERT INTO run_tags (project_id, tag, run_id) SELECT project_id, unnest(tags), id FROM batch ON CONFLICT DO NOTHING)
SELECT max(id) FROM batch;

--> step
CREATE INDEX CONCURRENTLY runs_of_workflow ON runs (project_id, workflow, id);

--> step
ALTER TABLE worker_logs ADD COLUMN run_id text, ADD COLUMN step_id text;

--> step
CREATE INDEX CONCURRENTLY worker_logs_run_id_id_idx ON worker_logs (run_id, id) WHERE run_id IS NOT NULL;
