-- The oldest client that the store serves from this migration on. A client is known by the newest
-- migration that it has, and null stands for this migration's own number.
alter table kbfs.migrations add column oldest_client integer;
update kbfs.migrations set oldest_client = 1 where version = 2;

-- The client that started the run.
alter table kbfs.runs add column client integer not null default 1;

-- One row: which release of kbfs applied the functions, and the hash of their source.
create table kbfs.functions (
    release text not null,
    digest text not null
);

-- The rows that functions give for a node, and for an entry of a page. Clients select these fields
-- by name, so a later migration may add more. A node with no kind has been erased.
create type kbfs.node_fields as (
    id text, parent text, name text, kind text, version integer, size bigint, hash text,
    mode integer, mtime bigint, live boolean, revision bigint, written bigint, placed bigint,
    placed_by text, maker text, rewritten boolean);

create type kbfs.entry_fields as (
    id text, path text, kind text, version integer, size bigint, mtime bigint, author text);
