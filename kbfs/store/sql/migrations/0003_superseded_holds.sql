-- A hold closes as `superseded` when others have done all that it kept back.
alter table kbfs.holds drop constraint holds_state_check, add constraint holds_state_check
    check (state in ('open', 'confirmed', 'dismissed', 'emptied', 'resumed', 'superseded'));

update kbfs.migrations set oldest_client = 1 where version = 3;
