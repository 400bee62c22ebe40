-- A run may be a set of tools, with no folder. The rows that exist need no new check.
alter table kbfs.runs drop constraint runs_mode_check, add constraint runs_mode_check
    check (mode in ('mount', 'copy', 'tools', 'command')) not valid;

update kbfs.migrations set oldest_client = 1 where version = 4;
