-- PostgreSQL compresses a payload of over 2 KB as it stores it, and its default method takes longer than the rest of the write.
-- Stored rows stay as they are, and a PostgreSQL that was built without LZ4 keeps its default.
DO $$ BEGIN
  ALTER TABLE steps ALTER input SET COMPRESSION lz4, ALTER result SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN NULL;
END $$;

--> step
DO $$ BEGIN
  ALTER TABLE runs ALTER input SET COMPRESSION lz4, ALTER output SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN NULL;
END $$;
