-- The runner that holds, or last held, the task's lease. After an outage it finds its own tasks by this.
ALTER TABLE tasks ADD COLUMN claimed_by bigint;

-- The task has turned out to be large, and waits for one of its stream's slots for large tasks.
ALTER TABLE tasks ADD COLUMN is_large boolean NOT NULL DEFAULT false;
DROP INDEX tasks_to_claim;
CREATE INDEX tasks_to_claim ON tasks (stream, is_parked, is_large, due_at, id) WHERE finished_at IS NULL AND turn IS NULL;

-- The latest time that a node has read from the database's clock. If the clock shows less, it has stepped back.
CREATE TABLE clock_reading (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    read_at  timestamptz NOT NULL
);
INSERT INTO clock_reading (read_at) VALUES (now());
