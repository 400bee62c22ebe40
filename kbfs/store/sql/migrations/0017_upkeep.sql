-- Each job of upkeep that has had a turn on a base. functions/25_upkeep.sql explains the claims.
create table kbfs.upkeep (
    base_id bigint not null,  -- 0 for the store as a whole
    job text collate "C" not null,
    claim text,  -- of whoever is at work on it
    due_at timestamptz not null default now(),  -- when that claim, or the pause after a turn, ends
    done_at timestamptz,
    served_at timestamptz,  -- when a server last claimed it
    failures integer not null default 0,  -- in a row
    error text,
    primary key (base_id, job)
);

-- Whether a base is to have an index. With no row here, it gets one when it has grown large.
create table kbfs.index_choices (
    base_id bigint primary key references kbfs.bases on delete cascade,
    is_wanted boolean not null
);

-- Until this time, the retention erases nothing, unless the owner runs `kbfs gc`. A retention from
-- before this format was set when gc never ran by itself, so it waits for that command.
alter table kbfs.bases add gc_waits_until timestamptz;
update kbfs.bases set gc_waits_until = 'infinity' where retention is not null;
