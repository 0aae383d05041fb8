-- Inserts tasks, given as one array for each column. Returns their ids, with NULL where the correlation id is taken.
WITH given AS (
    SELECT nextval('task_numbers') AS id, *
    FROM unnest(
        $1::bigint[], $2::boolean[], $3::boolean[], $4::text[], $5::text[], $6::text[], $7::text[],
        $8::text[], $9::text[], $10::text[], $11::text[], $12::bytea[], $13::text[], $14::boolean[], $15::boolean[]
    ) AS t(
        parent_id, from_client, in_lane, correlation_id, business_task_id, reply_to, owner,
        entry_stream, stream, job, request, payload, payload_file, follows_parent, needs_data
    )
), inserted AS (
    INSERT INTO tasks (
        id, parent_id, turn, from_client, correlation_id, business_task_id, reply_to, owner, entry_stream, stream,
        follows_parent, needs_data
    )
    SELECT id, parent_id, CASE WHEN in_lane THEN id END, from_client, correlation_id, business_task_id, reply_to,
           owner, entry_stream, stream, follows_parent, needs_data
    FROM given
    ON CONFLICT (correlation_id) WHERE from_client DO NOTHING
    RETURNING id
), inputs AS (
    INSERT INTO task_inputs (task_id, job, request, payload, payload_file)
    SELECT id, job, request, payload, payload_file FROM given
    -- IS TRUE makes this a hashed look-up. A join would compare all pairs.
    WHERE (id IN (SELECT id FROM inserted)) IS TRUE
)
SELECT array_agg(CASE WHEN id IN (SELECT id FROM inserted) THEN id END ORDER BY id) FROM given
