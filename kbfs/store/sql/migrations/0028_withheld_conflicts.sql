-- 'redacted' or 'erased', if the refused change was made from something that has been taken out of the
-- base. kbfs.may_see_conflict says who may then read it.
alter table kbfs.conflicts add withheld text;
