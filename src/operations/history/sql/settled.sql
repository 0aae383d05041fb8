-- A time by which every task that will ever have ended then is committed. A transaction that ends one is writing,
-- or is about to be.
SELECT least(now(), min(xact_start)) - interval '1 second'
FROM pg_stat_activity
WHERE datname = current_database() AND application_name = 'eaglegate' AND backend_xid IS NOT NULL
