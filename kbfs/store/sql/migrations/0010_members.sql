-- Each role may do all that those before it may.
create type kbfs.role as enum ('viewer', 'editor', 'owner');

-- The people who may use a base on the page, by the names that their proxy gives them.
create table kbfs.members (
    base_id bigint not null references kbfs.bases on delete cascade,
    role kbfs.role not null,
    person text collate "C" not null,
    primary key (person, base_id)
);

update kbfs.migrations set oldest_client = 1 where version = 10;
