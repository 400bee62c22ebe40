-- The links that were removed, with their terms, so that an unlink can be taken back.
create table kbfs.past_links (
    base_id bigint not null references kbfs.bases on delete cascade,
    agent_id bigint not null references kbfs.agents on delete cascade,
    is_final boolean not null,  -- the store's owner removed it, so the base's owners cannot undo that
    terms jsonb not null,
    primary key (base_id, agent_id)
);

-- The base's owner who made an agent's token. It ends when they lose that role.
alter table kbfs.tokens add maker text collate "C";

create index on kbfs.events ((base_ids[1]), number)
    where type in ('base.configured', 'link.created', 'link.changed', 'link.removed');

drop function if exists kbfs_api.links, kbfs_api.own_token, kbfs.tokens;
