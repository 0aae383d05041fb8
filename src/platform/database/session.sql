-- A plan that was prepared while a table was empty would go on scanning all of it as it grows.
SET enable_seqscan = off;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
-- Planning each batch anew costs more than running it.
SET plan_cache_mode = force_generic_plan;
SET jit = off;
-- An ACK promises durability, whatever the server's default.
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
-- Probes keep a firewall from forgetting an idle connection, and end the session of a node that has vanished.
-- sqlx cannot send them from our side.
SET tcp_keepalives_idle = 30;
SET tcp_keepalives_interval = 10;
SET tcp_keepalives_count = 6;
-- Postgres compresses records above 2 KB, and its own method is several times slower.
SELECT set_config(name, 'lz4', false) FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals);
