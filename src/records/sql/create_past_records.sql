-- Prepares an empty temporary table for the old versions that a read as of a past moment needs.
SET LOCAL client_min_messages = warning;
CREATE TEMPORARY TABLE IF NOT EXISTS past_records (LIKE records) ON COMMIT DROP;
CREATE INDEX IF NOT EXISTS past_records_by_key ON past_records (key, feed);
TRUNCATE past_records;
