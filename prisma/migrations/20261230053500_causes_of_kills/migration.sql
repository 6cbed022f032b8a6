ALTER TABLE "runs" ADD COLUMN "sent_back" BOOLEAN NOT NULL DEFAULT false, ADD COLUMN "max_open_steps" INTEGER;

--> step
ALTER TABLE "incidents" ADD COLUMN "cause" TEXT, ADD COLUMN "autopsy" JSONB, ADD COLUMN "summary" TEXT;

--> step
ALTER TABLE "incident_deaths" ADD COLUMN "cause" TEXT, ADD COLUMN "autopsy" JSONB;

CREATE FUNCTION count_memory_kill() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO event_counts (event, label) VALUES ('memory_kill', NEW.cause);
  RETURN NULL;
END $$;
CREATE TRIGGER memory_kill_counted AFTER INSERT ON incident_deaths FOR EACH ROW
WHEN (NEW.cause IS NOT NULL) EXECUTE FUNCTION count_memory_kill();

--> step
ALTER TABLE "workers" ADD COLUMN "drain_reason" TEXT;

CREATE TABLE "leaks" (
    "id" TEXT NOT NULL,
    "project_id" TEXT NOT NULL,
    "environment_id" TEXT NOT NULL,
    "artifact_id" TEXT,
    "mib_per_run" DOUBLE PRECISION,
    "sites" JSONB NOT NULL,
    "is_news" BOOLEAN NOT NULL,
    "seen_at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "leaks_pkey" PRIMARY KEY ("id"),
    CONSTRAINT "leaks_id_fkey" FOREIGN KEY ("id") REFERENCES "workers"("id") ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE INDEX "leaks_environment_id_seen_at_idx" ON "leaks"("environment_id", "seen_at");

CREATE TRIGGER leak_found AFTER INSERT ON leaks FOR EACH ROW
WHEN (NEW.is_news) EXECUTE FUNCTION note_in_outbox('leak.found');

CREATE FUNCTION count_leak() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO event_counts (event, label) VALUES ('leak_found', '');
  RETURN NULL;
END $$;
CREATE TRIGGER leak_counted AFTER INSERT ON leaks FOR EACH ROW EXECUTE FUNCTION count_leak();
