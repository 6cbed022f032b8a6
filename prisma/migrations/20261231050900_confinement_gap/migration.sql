ALTER TABLE "job_pulse" ADD COLUMN "confinement_gap" JSONB;
