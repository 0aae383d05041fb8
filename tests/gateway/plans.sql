-- Adds the rows with the numbers :first to :last to four feeds and to the other large tables of the record store.
-- They are old, and the requests of plans.rs do not ask for them.
INSERT INTO records (changed_at, seq, deleted, feed, key, entity_id, identifiers, body)
SELECT timestamptz '2020-01-01' + n * interval '1 ms', 0, false, 'genericEntity', 'OLD' || n, 'OLD' || n,
       ARRAY['X' || n || '^ACCOUNT'], '<genericEntity></genericEntity>'
FROM generate_series(:first, :last) n;

INSERT INTO records (changed_at, seq, deleted, feed, key, security_alias, identifiers, body)
SELECT timestamptz '2020-01-02' + n * interval '1 ms', 0, false, 'genericSMF', 'OLD' || n || '^CUSIP', -n,
       ARRAY['OLD' || n || '^ISIN'], '<genericSMF></genericSMF>'
FROM generate_series(:first, :last) n;

INSERT INTO records (changed_at, seq, deleted, feed, key, effective_date, source_name, security, body)
SELECT timestamptz '2020-01-03' + n * interval '1 ms', 0, false, 'issuePrice', 'OLD' || n || '^CUSIP^20200101^CUST^',
       date '2020-01-01' + n % 20, 'CUST', 'OLD' || n || '^CUSIP', '<issuePrice></issuePrice>'
FROM generate_series(:first, :last) n;

INSERT INTO records (changed_at, seq, deleted, feed, key, entity_id, effective_date, source_name, security, body)
SELECT timestamptz '2020-01-04' + n * interval '1 ms', n % 50, false, 'warehousePosition',
       'OLD' || n / 50 || '^20200101^CUST', 'OLD' || n / 50, date '2020-01-01' + n / 50 % 20, 'CUST',
       'OLD' || n || '^CUSIP', '<warehousePosition></warehousePosition>'
FROM generate_series(:first, :last) n;

INSERT INTO security_ids SELECT identifiers[1], key FROM records WHERE -security_alias >= :first;
UPDATE security_ids_mark SET indexed_until = greatest(indexed_until, '2020-02-01');

INSERT INTO version_blocks (changed_at, stored_at, task_id, load_order, kept_versions, feed, correlation_id, file_name, sender)
SELECT changed_at, now(), security_alias, security_alias, 1, feed, '', '', '' FROM records WHERE -security_alias >= :first;

INSERT INTO older_versions SELECT security_alias, changed_at, feed, key FROM records WHERE -security_alias >= :first;

INSERT INTO delta_keys SELECT 0, changed_at, true, key FROM records WHERE -security_alias >= :first;
