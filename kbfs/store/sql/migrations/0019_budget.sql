-- What each base stores, and how much it may. functions/05_budget.sql explains it, and makes the
-- first count.

-- A base's use is the sum of its rows here.
create table kbfs.usage (
    base_id bigint not null,
    slot bigint generated always as identity,
    bytes bigint not null,
    primary key (base_id, slot)
) with (fillfactor = 20);

-- A quota that is null is off.
alter table kbfs.bases
    add quota bigint check (quota > 0),
    add run_quota bigint default 2147483648 check (run_quota > 0),
    add reserve bigint not null default 0;  -- what is left of it

-- How much the run has added to the base's use.
alter table kbfs.run_bases add grown bigint not null default 0;

-- These have more columns.
drop function if exists kbfs_api.bases, kbfs_api.metrics, kbfs_api.poll_links, kbfs.links_of;
