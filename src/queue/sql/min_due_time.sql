-- Returns a time before which no task of the streams $1 is due. The margin of a second is for tasks whose commit is
-- under way.
SELECT least(now() - interval '1 second', min(due_at))
FROM unnest($1::text[]) AS known(stream), unnest(ARRAY[false, true]) AS size(is_large), LATERAL (
    SELECT due_at FROM tasks
    WHERE finished_at IS NULL AND turn IS NULL AND stream = known.stream AND NOT is_parked AND is_large = size.is_large
    ORDER BY due_at
    LIMIT 1
) first
