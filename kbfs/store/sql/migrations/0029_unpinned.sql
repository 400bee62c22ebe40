-- This has more columns: the terms that a pinned link has once it is unpinned.
drop function if exists kbfs_api.links;
