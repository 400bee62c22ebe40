-- What a revision did to a node is a row of the history. The word "event" is for other things.
alter type kbfs.event_fields rename to row_fields;
drop function if exists kbfs_api.events, kbfs_api.events_by_node, kbfs.event_of;
