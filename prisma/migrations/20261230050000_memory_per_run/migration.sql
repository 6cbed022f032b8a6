ALTER TABLE "attempts" ADD COLUMN "own_memory_mib" INTEGER;

--> step
ALTER TABLE "workers" ADD COLUMN "features" TEXT[], ADD COLUMN "grown_size" JSONB;

CREATE TABLE "memory_reports" (
    "worker_id" TEXT NOT NULL,
    "sequence" INTEGER NOT NULL,
    "report" TEXT NOT NULL,
    "at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "memory_reports_pkey" PRIMARY KEY ("worker_id"),
    CONSTRAINT "memory_reports_worker_id_fkey" FOREIGN KEY ("worker_id") REFERENCES "workers"("id") ON DELETE CASCADE ON UPDATE CASCADE
);
