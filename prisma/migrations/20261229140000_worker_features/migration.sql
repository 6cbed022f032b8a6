ALTER TABLE "runs" ADD COLUMN "warnings" TEXT[];

--> step
ALTER TABLE "workers" ADD COLUMN "drained_itself" BOOLEAN NOT NULL DEFAULT false;

--> step
ALTER TABLE "api_uptime" ADD COLUMN "first_release_at" TIMESTAMPTZ(3), ADD COLUMN "until_copy" TIMESTAMPTZ(3);
