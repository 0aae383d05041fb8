-- Every pooled connection starts with these settings. tests/gateway/plans.rs checks the plans that they lead to.

-- A connection keeps its plans. One that was made while a table was small would go on scanning the table as it grows.
SET enable_seqscan = off;
-- A hash join or a merge join can read a whole index instead, where a nested loop looks up only the rows that it needs.
SET enable_hashjoin = off;
SET enable_mergejoin = off;
-- Plan each statement once, since planning it for each batch costs more than running it.
SET plan_cache_mode = force_generic_plan;
-- A plan that cannot avoid a sequential scan gets a huge cost, which would make Postgres compile even a tiny query.
SET jit = off;
-- An ACK promises that the task is on disk, so commits must wait for the disk whatever the server's default is.
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
-- Keepalive probes keep a firewall from forgetting an idle connection, and end the session of a node that has vanished.
-- sqlx cannot send them from our side.
SET tcp_keepalives_idle = 30;
SET tcp_keepalives_interval = 10;
SET tcp_keepalives_count = 6;
-- Postgres compresses records above 2 KB, and its default method is several times slower than LZ4.
SELECT set_config(name, 'lz4', false) FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals);
