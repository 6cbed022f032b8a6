ALTER TABLE "environments" ADD COLUMN "spare_worker" BOOLEAN NOT NULL DEFAULT false;
