-- A posting now lists the words that gave it its term, so that a word leaves the index with the last
-- segment that has it. Its hits are now in order, so that a search can look one up. So each index is
-- emptied, as in migration 11, and has all its documents queued.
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

alter table kbfs.index_postings add spellings text collate "C" not null;  -- with spaces between them
alter table kbfs.index_postings alter spellings set storage external;
drop index kbfs.index_words_terms_idx;

-- A word of the documents that are being read into a segment, with a hit for each one that has it.
create type kbfs.word_hits as (is_portuguese boolean, word text collate "C", hits integer[]);

drop function if exists kbfs.write_segment;
