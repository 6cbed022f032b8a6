-- AlterTable
ALTER TABLE "artifacts" ADD COLUMN     "image" TEXT;

-- AlterTable
ALTER TABLE "deployments" ADD COLUMN     "held_back_since" TIMESTAMPTZ(3);

-- AlterTable
ALTER TABLE "workers" ADD COLUMN     "parked_at" TIMESTAMPTZ(3);

-- CreateIndex
CREATE INDEX "workers_parked" ON "workers"("environment_id") WHERE (parked_at IS NOT NULL);
