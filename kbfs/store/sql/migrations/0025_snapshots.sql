-- Revisions that gc keeps, and to which links may be pinned. functions/29_snapshots.sql explains them.
create table kbfs.snapshots (
    -- It is negative, since a call that reads takes it in place of a base's id.
    id bigint generated always as identity (increment -1) primary key,
    base_id bigint not null references kbfs.bases on delete cascade,
    revision bigint not null,
    at timestamptz not null,  -- it shows the base as of this time
    created_at timestamptz not null default now(),
    has_texts boolean not null default false,  -- extraction has been through all that it shows
    name text collate "C",  -- null for one that only stands for a link's time
    author text not null,
    unique (base_id, name)
);
create index on kbfs.snapshots (base_id, revision);

alter table kbfs.links
    add snapshot bigint references kbfs.snapshots on update cascade deferrable initially deferred;
create index on kbfs.links (snapshot) where snapshot is not null;

-- The snapshot that a run sees, which may have gone since, and its revision and time.
alter table kbfs.run_bases add snapshot bigint, add pinned bigint, add pinned_at timestamptz;

-- The base's revision when the blob came. It is null if that is not known.
alter table kbfs.blobs add stored_after bigint;

-- With these, a folder's listing at a revision reads nothing that came to the folder later. Their
-- conditions keep the plans of all other queries from them.
create index on kbfs.nodes (base_id, parent, placed) where live and placed >= 0;
create index on kbfs.history (base_id, old_parent, old_placed, revision) where old_placed is not null;

-- These have other parameters or columns, or another schema.
drop function if exists
    kbfs_api.links, kbfs_api.revision_at, kbfs.ever_at, kbfs.folders_below,
    kbfs.outdated, kbfs.require_kept;
