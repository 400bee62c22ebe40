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
