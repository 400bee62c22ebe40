-- Words now lose their case in every script, and Windows-1252 and decomposed texts are read otherwise.
-- So each index is emptied, and has all its documents queued. Searches scan those until they are read.
--
-- The table of indexes is emptied too. A search that began before this would find no postings, and so
-- it must find no index either.
lock table kbfs.indexes;
do $$
declare
    v_bases constant bigint[] := array(select base_id from kbfs.indexes);
begin
    truncate kbfs.indexes, kbfs.index_queue, kbfs.index_segments, kbfs.index_entries,
        kbfs.index_postings, kbfs.index_words;
    with started as (
        insert into kbfs.indexes (base_id, revision)
        select id, revision from kbfs.bases where id = any(v_bases))
    insert into kbfs.index_queue
    select base_id, id, size from kbfs.nodes where base_id = any(v_bases) and live and kind = 'document';
end $$;

update kbfs.migrations set oldest_client = 1 where version = 11;
