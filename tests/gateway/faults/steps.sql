-- Lets a test stop any commit that takes a task a step further, by holding the advisory lock of that step.
-- A step is named like `Distribution/deliver saved`: the start of the correlation id, the child if it is one, and what happened.

CREATE TABLE late_writes (correlation_id text);

CREATE FUNCTION pass_step() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.finished_at IS NOT NULL AND NEW.finished_at IS NOT NULL THEN
        INSERT INTO late_writes VALUES (NEW.correlation_id);
    END IF;
    PERFORM pg_advisory_xact_lock_shared(0, hashtext(
        split_part(NEW.correlation_id, '-', 1)
        || CASE WHEN NEW.from_client THEN ' ' ELSE replace(NEW.stream, 'eaglegate_', '/') || ' ' END
        || CASE WHEN TG_OP = 'INSERT' THEN 'accepted'
                WHEN NEW.finished_at IS NOT NULL THEN 'finished'
                WHEN NEW.attempt > OLD.attempt THEN 'claimed'
                WHEN NEW.turn IS DISTINCT FROM OLD.turn THEN 'lined up'
                WHEN NEW.progress IS DISTINCT FROM OLD.progress THEN 'saved'
                ELSE NEW.state END));
    RETURN NULL;
END
$$;

CREATE CONSTRAINT TRIGGER pass_step AFTER INSERT OR UPDATE OF state, progress ON tasks
INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION pass_step();
