CREATE TABLE "output_pieces" (
    "run_id" TEXT NOT NULL,
    "end_offset" INTEGER NOT NULL,
    "position" INTEGER NOT NULL,
    "attempt" INTEGER NOT NULL,
    "sequence" INTEGER NOT NULL,
    "is_truncated" BOOLEAN NOT NULL,
    "step_indexes" INTEGER[],
    "text" TEXT NOT NULL,

    CONSTRAINT "output_pieces_pkey" PRIMARY KEY ("run_id","end_offset")
);

CREATE TABLE "run_tokens" (
    "id" TEXT NOT NULL,
    "token_hash" TEXT NOT NULL,
    "run_id" TEXT NOT NULL,
    "credential_id" TEXT NOT NULL,
    "scopes" TEXT[],
    "expires_at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "run_tokens_pkey" PRIMARY KEY ("id")
);

CREATE UNIQUE INDEX "run_tokens_token_hash_key" ON "run_tokens"("token_hash");
CREATE INDEX "run_tokens_run_id_expires_at_idx" ON "run_tokens"("run_id", "expires_at");
CREATE INDEX "run_tokens_expires_at_idx" ON "run_tokens"("expires_at");
