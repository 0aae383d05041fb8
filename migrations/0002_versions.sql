-- The place of a retried task among the loads: its turn before the first retry, or its id if it had none.
ALTER TABLE tasks ADD first_turn bigint;
UPDATE tasks SET first_turn = id WHERE finished_at IS NULL AND turn IS NOT NULL AND report IS NOT NULL;

-- `src/records/row.rs` describes these columns. `src/records/rekey.rs` fills them for the records that are there.
ALTER TABLE records
    ADD restores     timestamptz,
    ADD place        integer,
    ADD is_unchecked boolean NOT NULL DEFAULT false,
    ADD row_id       text COLLATE "C",
    ADD source_dates text;
DROP INDEX deleted_securities, records_by_entity;
CREATE INDEX records_by_entity ON records (entity_id, feed, effective_date) WHERE entity_id IS NOT NULL;
CREATE INDEX records_by_security ON records (security, effective_date, entity_id) WHERE security IS NOT NULL;
-- Entities are few, so their cross-references need no table like `security_ids`.
CREATE INDEX entities_by_xref ON records USING gin (identifiers) WITH (fastupdate = off) WHERE feed = 'genericEntity';

-- Reserves so many readings of the record clock, and gives the first.
CREATE FUNCTION reserve_stamps(count bigint) RETURNS timestamptz LANGUAGE sql VOLATILE AS $$
    SELECT timestamptz 'epoch' + interval '1 microsecond' * (1 - count + setval('record_clock', count - 1 +
        greatest(nextval('record_clock'), (extract(epoch FROM clock_timestamp()) * 1000000)::bigint)))
$$;

CREATE TABLE record_store (
    only_row       boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    -- No version is older.
    versions_since timestamptz NOT NULL,
    -- A hash of all the `rules` in `feed_states`. NULL until the stored records have first been checked against them.
    rules          text
);
INSERT INTO record_store (versions_since) VALUES (reserve_stamps(1));
DROP FUNCTION tick_record_clock;

CREATE TABLE feed_states (
    feed           text COLLATE "C" PRIMARY KEY,
    -- The parts of the feed's definition that its stored records were keyed and checked by.
    rules          jsonb,
    rekeyed_at     timestamptz,
    -- The last block whose versions have been pruned, and from when on the feed's versions are therefore whole.
    pruned_until   timestamptz,
    versions_since timestamptz
);

-- `src/records/versions/mod.rs` describes these two.
CREATE TABLE version_blocks (
    changed_at      timestamptz,
    stored_at       timestamptz NOT NULL,
    -- The stamp of the oldest live version that it holds.
    oldest_replaced timestamptz,
    task_id         bigint NOT NULL,
    load_order      bigint NOT NULL,
    -- How many of the versions that it made are still kept. Until none is, the row stays to say who sent them.
    kept_versions   integer NOT NULL,
    feed            text COLLATE "C",
    correlation_id  text NOT NULL,
    file_name       text NOT NULL,
    sender          text NOT NULL,
    -- NULL once it is pruned.
    body            bytea,
    PRIMARY KEY (feed, changed_at)
);
CREATE INDEX version_blocks_by_task ON version_blocks (task_id);
ALTER TABLE version_blocks ALTER body SET STORAGE EXTERNAL;

CREATE TABLE older_versions (
    -- Of the record's text, so that one which is sent again is not kept again.
    digest     bigint,
    changed_at timestamptz NOT NULL,
    feed       text COLLATE "C",
    key        text COLLATE "C",
    PRIMARY KEY (key, feed, digest)
);

-- `src/records/journal.rs` describes these two.
CREATE TABLE journal (
    -- Of the latest load that it tells of.
    last_order bigint NOT NULL,
    written_at timestamptz NOT NULL DEFAULT now(),
    feed       text COLLATE "C" NOT NULL,
    body       bytea NOT NULL
);
CREATE INDEX journal_by_order ON journal (feed, last_order);
ALTER TABLE journal ALTER body SET STORAGE EXTERNAL;

CREATE TABLE undos (
    task_id        bigint PRIMARY KEY,
    undone_task_id bigint NOT NULL
);
