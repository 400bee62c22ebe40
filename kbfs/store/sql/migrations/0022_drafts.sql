-- Whether an agent's runs go on from its waiting proposals. For a run, that is settled when it starts.
alter table kbfs.links add continues boolean not null default false;
alter table kbfs.run_bases add continues boolean not null default false;

-- A proposal closes as `continued` when a later run of its agent takes it into another.
alter table kbfs.proposals
    drop constraint proposals_state_check,
    add constraint proposals_state_check
        check (state in ('open', 'approved', 'rejected', 'resumed', 'continued')) not valid,
    add continued_in bigint,  -- null if that run has left nothing to propose
    add earlier_runs text[] not null default '{}';  -- those whose proposals this one has taken in

drop function if exists kbfs_api.links, kbfs_api.proposals, kbfs_api.proposed;
