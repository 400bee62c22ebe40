-- The terms of a link. `scopes` has the folders that its agent may write in, and is null for the
-- whole base. `alias` is the base's name in the agent's runs, if that is not its own.
alter table kbfs.links
    add column review boolean not null default false,
    add column scopes uuid[],
    add column alias text collate "C";

-- Whether the run proposes its changes here. That is settled when it starts.
alter table kbfs.run_bases add column review boolean not null default false;

update kbfs.migrations set oldest_client = 1 where version = 5;
