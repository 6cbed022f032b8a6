ALTER TABLE "workers" ADD COLUMN "base_mib" INTEGER, ADD COLUMN "passing_over_since" TIMESTAMPTZ(3);

--> step
CREATE TABLE "workflow_options" (
    "environment_id" TEXT NOT NULL,
    "artifact_id" TEXT NOT NULL,
    "workflow" TEXT NOT NULL,
    "is_measured" BOOLEAN NOT NULL,
    "memory_mib" INTEGER,
    "max_open_steps" INTEGER,

    CONSTRAINT "workflow_options_pkey" PRIMARY KEY ("environment_id","artifact_id","workflow"),
    CONSTRAINT "workflow_options_environment_id_fkey" FOREIGN KEY ("environment_id") REFERENCES "environments"("id") ON DELETE CASCADE ON UPDATE CASCADE
);

CREATE TABLE "workflow_needs" (
    "environment_id" TEXT NOT NULL,
    "workflow" TEXT NOT NULL,
    "history" TEXT NOT NULL,
    "bound_mib" INTEGER NOT NULL,
    "killed_at" TIMESTAMPTZ(3),
    "updated_at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "workflow_needs_pkey" PRIMARY KEY ("environment_id","workflow"),
    CONSTRAINT "workflow_needs_environment_id_fkey" FOREIGN KEY ("environment_id") REFERENCES "environments"("id") ON DELETE CASCADE ON UPDATE CASCADE
);
