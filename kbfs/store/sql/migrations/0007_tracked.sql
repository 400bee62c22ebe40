-- What `import --sync` last found at each path of its folder, and the node that stands for it.
create table kbfs.tracked (
    base_id bigint not null references kbfs.bases on delete cascade,
    node uuid not null,
    version integer not null,  -- the node's last that the folder is known to have had
    mode integer not null,
    is_gone boolean not null,  -- from the folder, and its deletion was held
    kind kbfs.kind not null,
    path text not null,
    content bytea,  -- the file's hash, which need not be that of any blob
    primary key (base_id, node)
);

update kbfs.migrations set oldest_client = 1 where version = 7;
