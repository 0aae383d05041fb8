-- `src/queue/lane/` describes these two. A task of the lane is parked exactly while it has a footprint.
ALTER TABLE tasks ADD footprint text COLLATE "C", ADD admitted_turn bigint;
CREATE INDEX tasks_by_footprint ON tasks (footprint, turn) WHERE finished_at IS NULL AND footprint IS NOT NULL;
UPDATE tasks SET is_parked = false WHERE finished_at IS NULL AND turn IS NOT NULL AND is_parked;

CREATE OR REPLACE VIEW open_tasks AS
    (SELECT * FROM tasks WHERE finished_at IS NULL AND turn IS NOT NULL OFFSET 0)
    UNION ALL
    (SELECT * FROM tasks WHERE finished_at IS NULL AND turn IS NULL OFFSET 0);

-- Reserves so many readings of the record clock, and gives the first. The lock is for loads that run side by side. It is
-- the session's, so that it can be let go at once. A statement that fails ends its session, and so lets go too.
CREATE OR REPLACE FUNCTION reserve_stamps(count bigint) RETURNS timestamptz LANGUAGE plpgsql VOLATILE AS $$
DECLARE
    first bigint;
BEGIN
    PERFORM pg_advisory_lock('record_clock'::regclass::oid::bigint);
    first := greatest(nextval('record_clock'), (extract(epoch FROM clock_timestamp()) * 1000000)::bigint);
    PERFORM setval('record_clock', first + count - 1), pg_advisory_unlock('record_clock'::regclass::oid::bigint);
    RETURN timestamptz 'epoch' + interval '1 microsecond' * first;
END
$$;
