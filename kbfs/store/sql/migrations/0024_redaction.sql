-- The synced folder's file, or its name, had a term that has since been redacted in the base.
alter table kbfs.tracked add is_redacted boolean not null default false;
drop function if exists kbfs_api.tracked;

-- The run never had this base: a split has brought some of its changes here.
alter table kbfs.run_bases add is_carried boolean not null default false;
