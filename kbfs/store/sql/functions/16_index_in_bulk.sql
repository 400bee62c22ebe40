-- Working off a long queue with two processors.
--
-- Reading the documents is most of the work, and needs no lock. So two callers take documents from the
-- two ends of the queue, and one reads while the other writes. Neither merges segments.

-- Indexes one full segment from an end of the queue. It says how many nodes it took off the queue, or
-- gives null if that is too short for two. It holds all the segment's words in memory, and so leaves
-- any document that is larger than a segment to kbfs.build_index.
create or replace function kbfs.index_from_end(p_base bigint, p_is_last boolean) returns integer
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    v_budget constant bigint := 16777216;
    v_nodes uuid[] := array(
        select node from (
            select node, sum(size) over (rows unbounded preceding) as so_far from (
                (select * from kbfs.index_queue where base_id = p_base and size <= v_budget and not p_is_last
                 order by node limit 4096)
                union all
                (select * from kbfs.index_queue where base_id = p_base and size <= v_budget and p_is_last
                 order by node desc limit 4096)) q) q
        where so_far <= v_budget);
    v_entries kbfs.index_entries[];
    v_words kbfs.word_hits[];
begin
    if v_nodes = '{}' or not exists (
        select from kbfs.index_queue where base_id = p_base and size <= v_budget
        offset 2 * cardinality(v_nodes) - 1)
    then
        -- After an import, the backlog is still in the history.
        if not exists (select from kbfs.history where base_id = p_base and revision > (
                           select revision from kbfs.indexes where base_id = p_base) offset 8192) then
            return null;
        end if;
        perform kbfs.take_in(p_base, 100000) where kbfs.lock_index(p_base, true);
        return 0;
    end if;
    select entries, array(select w from kbfs.read_words(p_base, entries) w) into v_entries, v_words
    from (select kbfs.new_entries(p_base, v_nodes) as entries offset 0) e;
    if not kbfs.lock_index(p_base, true) then
        return null;
    end if;
    -- Meanwhile a document may have been changed or purged, or indexed by somebody else.
    v_nodes := array(select node from kbfs.index_queue where base_id = p_base and node = any(v_nodes));
    if array(select (node, name, content, is_markup)::text from kbfs.to_index(p_base, v_nodes) order by node)
       = array(select (node, name, content, is_markup)::text from unnest(v_entries) order by node)
    then
        perform kbfs.write_segment(p_base, v_nodes, v_entries, v_words);
    else
        perform kbfs.write_segment(p_base, v_nodes, kbfs.new_entries(p_base, v_nodes));
    end if;
    return cardinality(v_nodes);
end $$;
