-- What a spoke knows the mark by.
ALTER TABLE delta_marks ADD name text NOT NULL;

-- On a spoke: how far it has come with each of its hubs' delta marks. `src/records/positions.rs` describes it.
CREATE TABLE hub_marks (
    name     text COLLATE "C" PRIMARY KEY,
    -- The newest archive that was loaded, even in part: its last change, and when it was made. By the hub's clock.
    seen     timestamptz NOT NULL,
    taken_at timestamptz NOT NULL,
    -- The last change of the newest archive that was loaded whole.
    reached  timestamptz
);

-- Tells quickly which records a spoke could not load.
CREATE INDEX deleted_securities ON records (key) WHERE deleted AND security_alias IS NOT NULL;
