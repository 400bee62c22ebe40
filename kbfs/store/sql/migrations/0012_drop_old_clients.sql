-- The store no longer serves earlier clients, since this migration leaves its oldest_client null.
alter table kbfs.runs alter client drop default;

-- The functions that only they called, and the helpers that earlier upgrades left behind.
drop function if exists
    kbfs_api.base(text), kbfs_api.browse, kbfs_api.changes, kbfs_api.changes_since, kbfs_api.entry,
    kbfs_api.find, kbfs_api.folders, kbfs_api.glimpses, kbfs_api.links, kbfs_api.listing,
    kbfs_api.lookup, kbfs_api.poll, kbfs_api.sift, kbfs_api.trash, kbfs_api.tree,
    kbfs.as_array, kbfs.asked(text), kbfs.base_json, kbfs.departure_json, kbfs.entry, kbfs.fail,
    kbfs.node_json, kbfs.rules, kbfs.rules_json, kbfs.wire, kbfs.write_journal;

-- These are defined anew, with other arguments or results, or have become part of another.
drop function if exists
    kbfs_api.conflicts, kbfs_api.content_at, kbfs_api.feed_header, kbfs_api.glimpses_in,
    kbfs_api.holds, kbfs_api.link_terms, kbfs_api.nodes_since, kbfs_api.proposals, kbfs_api.recover,
    kbfs_api.report, kbfs_api.running_on, kbfs_api.start_run, kbfs.prunable;
