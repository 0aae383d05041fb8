-- The task's latest retry was forced, so no guard holds back a table that seems to be cut short.
ALTER TABLE tasks ADD COLUMN is_forced boolean NOT NULL DEFAULT false;
