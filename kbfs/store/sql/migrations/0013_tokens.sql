-- A token is for an agent, for a person, or with neither for the store's owner.
create table kbfs.tokens (
    id text collate "C" primary key,
    digest bytea not null unique,  -- SHA-256 of the token, which is random and long
    agent_id bigint references kbfs.agents,
    person text collate "C",
    bases bigint[],  -- null for all
    read_only boolean not null,
    created_at timestamptz not null default now(),
    expires_at timestamptz,
    revoked_at timestamptz,
    check (agent_id is null or person is null)
);

-- The token with which a run was started, or last renewed its lease.
alter table kbfs.runs add token text collate "C";

-- The first parts of requests that are too large for a proxy. They are here so that any server can
-- take the last part. A client sends them again if a crash or a failover has lost them.
create unlogged table kbfs.parts (
    token text collate "C" not null,
    upload text collate "C" not null,
    number integer not null,
    at timestamptz not null default now(),
    data bytea not null,
    primary key (token, upload, number)
);
alter table kbfs.parts alter data set storage external;

-- The answers to recent calls that must be made only once. One is null while its call is under way.
create table kbfs.answers (
    token text collate "C" not null,
    request text collate "C" not null,
    at timestamptz not null default now(),
    answer bytea,
    primary key (token, request)
);
