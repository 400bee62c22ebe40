-- Schema kbfs holds the tables and helpers, and only the owner may use it.
-- Schema kbfs_api holds the functions that an agent's credential may call.
create schema kbfs_api;

create domain kbfs.kind as text check (value in ('folder', 'document', 'symlink'));

create table kbfs.bases (
    id bigint generated always as identity primary key,
    name text collate "C" not null unique,
    root uuid not null,
    -- Raised under this row's lock, so the history has no gaps and commits in order.
    revision bigint not null default 0,
    documents bigint not null default 0,
    size bigint not null default 0,  -- of those documents
    max_size bigint not null default 268435456 check (max_size > 0),
    max_delete integer check (max_delete >= 0),
    max_delete_is_percent boolean not null default false,
    -- Its rules, which the clients apply: the server must never be sent what they refuse.
    deny text[] not null default '{}',
    block_secrets boolean not null default false,
    retention interval check (retention >= '0'),
    -- The base is known as it stood at this revision, made at this time, and at every later one.
    pruned bigint not null default 0,
    pruned_at timestamptz,
    created_at timestamptz not null default now()
);

create table kbfs.agents (
    id bigint generated always as identity primary key,
    name text collate "C" not null unique,
    -- The agent's credential, if it has one. The password is kept so that it can be printed again.
    role name unique,
    password text
);

create table kbfs.links (
    base_id bigint not null references kbfs.bases on delete cascade,
    agent_id bigint not null references kbfs.agents on delete cascade,
    read_only boolean not null,
    may_empty boolean not null,
    primary key (base_id, agent_id)
);
create index on kbfs.links (agent_id);

-- A command such as `put` is a short run, so that every change has an author.
create table kbfs.runs (
    id text collate "C" primary key check (id ~ '^[0-9a-f]{16}$'),
    agent_id bigint references kbfs.agents,
    author text not null,
    mode text not null check (mode in ('mount', 'copy', 'command')),
    label text check (length(label) <= 1000),
    -- Names the process, so that its own machine need not wait for the lease to see it dead.
    process text check (length(process) <= 200),
    state text not null default 'running' check (state in ('running', 'finished', 'interrupted')),
    lease interval not null,
    renewed_at timestamptz not null default now(),
    started_at timestamptz not null default now(),
    ended_at timestamptz
);
create index on kbfs.runs (agent_id) where state = 'running';
create index on kbfs.runs (started_at, id);

create table kbfs.run_bases (
    base_id bigint not null references kbfs.bases on delete cascade,
    run_id text collate "C" not null references kbfs.runs,
    start_revision bigint not null,
    read_only boolean not null,
    -- The id of the run's latest change here, and its answer, for a repeat of the same call.
    sequence bigint not null default 0,
    outcome json,
    deleted bigint not null default 0,
    lost_lease boolean not null default false,
    has_gap boolean not null default false,
    reconciled boolean not null default false,
    primary key (base_id, run_id)
);
create index on kbfs.run_bases (run_id);

-- A chunk has `data`, and its hash is the SHA-256 of that. A list has `parts`, other blobs to be
-- read in order, and its hash is the byte 01 followed by the SHA-256 of their hashes.
create table kbfs.blobs (
    base_id bigint not null,
    size bigint not null,
    depth integer not null default 0,
    hash bytea not null,
    parts bytea[],
    data bytea,
    primary key (base_id, hash),
    check ((parts is null) <> (data is null) and (data is null or size <= 262144))
);
alter table kbfs.blobs alter data set storage main;
do $$ begin
    alter table kbfs.blobs alter data set compression lz4;
exception when feature_not_supported then
    null;  -- This server was built without lz4, and uses its default method.
end $$;

-- Chunks that a run has sent ahead of their commit, which gc must leave.
create table kbfs.staged (
    base_id bigint not null references kbfs.bases on delete cascade,
    run_id text collate "C" not null,
    hash bytea not null,
    primary key (run_id, base_id, hash)
);

create table kbfs.nodes (
    base_id bigint not null,
    id uuid not null,
    parent uuid,
    size bigint not null,
    mtime bigint not null,
    -- The revisions of the last change of any kind, the last write, and the last change of place.
    revision bigint not null,
    written bigint not null,
    placed bigint not null,
    version integer not null,
    mode integer not null check (mode between 0 and 1023),
    -- True, or null in the trash: nulls stay out of the unique key, which cannot be both partial
    -- and deferrable. It is deferrable so that one statement can swap two names.
    live boolean check (live),
    -- Its maker has replaced bytes of it, so an earlier version holds something that the last lacks.
    rewritten boolean not null default false,
    name text collate "C" not null,
    kind kbfs.kind not null,
    content bytea,
    written_by text collate "C",
    placed_by text collate "C",
    -- The run that created it, until another changes it.
    maker text collate "C",
    primary key (base_id, id),
    unique (base_id, parent, live, name) deferrable,
    check ((kind = 'folder') = (content is null)),
    check (parent is null or octet_length(name) between 1 and 255
           and name not in ('.', '..') and strpos(name, '/') = 0)
);
create index on kbfs.nodes (base_id, parent, name) where live and kind = 'folder';
create index on kbfs.nodes (base_id, lower(name)) where live;
create index on kbfs.nodes (base_id, (-placed), id) where live is null and kind <> 'folder';

-- One row for each node that a revision changed, with the state that it left.
-- Rows with `wrote` are the versions; all rows together are the change feed.
create table kbfs.history (
    base_id bigint not null,
    revision bigint not null,
    node uuid not null,
    at timestamptz not null,
    size bigint not null,
    mtime bigint not null,
    parent uuid,
    -- Set when the node left a name: that name, and the revision at which it had taken it.
    old_parent uuid,
    old_placed bigint,
    version integer not null,
    mode integer not null,
    wrote boolean not null,
    action text not null check (action in ('create', 'change', 'delete', 'restore', 'erase')),
    run_id text collate "C" not null,
    name text collate "C" not null,
    old_name text collate "C",
    kind kbfs.kind not null,
    content bytea,
    -- Versions that one open file made share this, and show as one entry.
    handle bigint,
    primary key (base_id, revision, node)
);
create index on kbfs.history (base_id, node, revision);
create index on kbfs.history (base_id, run_id, revision);
create index on kbfs.history (base_id, old_parent, old_name, revision) where old_parent is not null;

-- The net effect of a run's unlinks, renames and mkdirs. What a run leaves here is its hold.
create table kbfs.journal (
    base_id bigint not null,
    run_id text collate "C" not null,
    node uuid not null,
    entry jsonb not null,
    primary key (base_id, run_id, node)
);

create table kbfs.holds (
    base_id bigint not null references kbfs.bases on delete cascade,
    id bigint generated always as identity,
    run_id text collate "C" not null references kbfs.runs,
    reason text not null check (reason in ('interrupted', 'would-empty', 'max-delete')),
    state text not null default 'open'
        check (state in ('open', 'confirmed', 'dismissed', 'emptied', 'resumed')),
    deletions bigint not null,
    entries bigint not null,
    decided_by text collate "C",
    at timestamptz not null default now(),
    closed_at timestamptz,
    primary key (base_id, id)
);
create index on kbfs.holds (id);
create index on kbfs.holds (run_id);
create unique index on kbfs.holds (base_id, run_id) where state = 'open';

create table kbfs.conflicts (
    base_id bigint not null references kbfs.bases on delete cascade,
    id bigint generated always as identity,
    run_id text collate "C" not null references kbfs.runs,
    kind text not null check (kind in
        ('stale-write', 'already-exists', 'deleted', 'stale-delete', 'stale-rename', 'unfinished')),
    state text not null default 'open' check (state in ('open', 'retried', 'overwrote', 'resolved')),
    path text not null,
    target text,
    node uuid,
    basis_version integer,
    stored_version integer,
    winner_run text collate "C",
    content bytea,
    partial boolean not null,
    resolved_by text collate "C",
    at timestamptz not null default now(),
    closed_at timestamptz,
    primary key (base_id, id)
);
create index on kbfs.conflicts (id);
create index on kbfs.conflicts (id) where state in ('open', 'overwrote');
create index on kbfs.conflicts (run_id, id);
