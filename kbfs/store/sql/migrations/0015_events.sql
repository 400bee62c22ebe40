-- What has happened, as writers append it. A reader moves these rows to `events`. Nothing here refers
-- to another table, since an event outlives its base and its run.
create table kbfs.new_events (
    serial bigint generated always as identity primary key,
    id uuid not null default gen_random_uuid(),
    at timestamptz not null default clock_timestamp(),
    only_agent bigint,  -- if it is set, no other agent may see the event
    type text not null,
    author text not null,
    base_ids bigint[] not null,
    bases text[] not null,  -- their names
    details jsonb not null
);

create table kbfs.events (
    number bigint primary key,
    id uuid not null,
    at timestamptz not null,
    only_agent bigint,
    type text not null,
    author text not null,
    base_ids bigint[] not null,
    bases text[] not null,
    details jsonb not null
);

-- One row, which the first reader makes. Whoever numbers events holds its lock.
create table kbfs.numbering (
    is_only boolean primary key default true check (is_only),
    last bigint not null default 0,  -- every later event gets a higher number
    pruned bigint not null default 0,  -- the highest number that gc has deleted
    server text,  -- on which the last numbers were given
    leapt_at timestamptz not null default 'epoch'  -- when the first of those were
);

create table kbfs.webhooks (
    id text collate "C" primary key,
    url text not null,
    secret text not null,
    base text,  -- null for all, as with the types
    types text[],
    sent bigint not null,  -- it has had all its events up to this number
    claim text,  -- of the sender that is at work on it
    due_at timestamptz not null default now(),  -- when that claim, or a pause after a failure, ends
    failures integer not null default 0,  -- in a row
    error text,
    delivered_at timestamptz,
    created_at timestamptz not null default now()
);

-- These now take the author of their event, and the metrics have more columns.
drop function if exists
    kbfs.create_base, kbfs.configure_base, kbfs.delete_base, kbfs.link, kbfs.unlink, kbfs.add_member,
    kbfs.remove_member, kbfs.create_token, kbfs.revoke_token, kbfs_api.metrics;
