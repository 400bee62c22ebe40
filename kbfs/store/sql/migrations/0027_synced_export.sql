-- The revision of the newest `export --git` whose commits a sync has found in its folder.
alter table kbfs.bases add synced_export bigint not null default 0;
