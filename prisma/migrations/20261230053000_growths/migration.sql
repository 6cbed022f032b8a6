ALTER TABLE "artifacts" ADD COLUMN "sdk_can_grow" BOOLEAN NOT NULL DEFAULT false;

--> step
ALTER TABLE "workers" ADD COLUMN "heap_ceiling" TEXT;

CREATE TYPE "growth_status" AS ENUM ('reserved', 'applied', 'refused');

CREATE TABLE "growths" (
    "id" TEXT NOT NULL,
    "project_id" TEXT NOT NULL,
    "worker_id" TEXT NOT NULL,
    "size" JSONB NOT NULL,
    "from_mib" INTEGER NOT NULL,
    "status" "growth_status" NOT NULL,
    "refusal" JSONB,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,
    "ended_at" TIMESTAMPTZ(3),

    CONSTRAINT "growths_pkey" PRIMARY KEY ("id"),
    CONSTRAINT "growths_worker_id_fkey" FOREIGN KEY ("worker_id") REFERENCES "workers"("id") ON DELETE CASCADE ON UPDATE CASCADE
);

CREATE INDEX "growths_worker_id_ended_at_idx" ON "growths"("worker_id", "ended_at");
CREATE INDEX "growths_ended_at_idx" ON "growths"("ended_at");

CREATE TRIGGER worker_grown AFTER UPDATE OF status ON growths FOR EACH ROW
WHEN (OLD.status = 'reserved' AND NEW.status = 'applied') EXECUTE FUNCTION note_in_outbox('worker.grown');
CREATE TRIGGER growth_refused AFTER UPDATE OF refusal ON growths FOR EACH ROW
WHEN (OLD.refusal IS NULL AND NEW.refusal IS NOT NULL) EXECUTE FUNCTION note_in_outbox('worker.growth_refused');
CREATE TRIGGER growth_refused_at_once AFTER INSERT ON growths FOR EACH ROW
WHEN (NEW.refusal IS NOT NULL) EXECUTE FUNCTION note_in_outbox('worker.growth_refused');
