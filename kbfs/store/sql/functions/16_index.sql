-- Maintaining the inverted index, which serves both ranked search and grep.
--
-- A segment is an immutable index of up to 4,096 documents. Each document has an entry, numbered by
-- its segment and its slot there. A posting lists a segment's documents that have one term, each as a
-- hit and in the order of their slots, and says how the segment spells the words with that term. The
-- table index_words maps each of those spellings to its terms.
--
-- No commit touches the index. It catches up with the history later, in two stages. kbfs.take_in
-- retires the entries of changed documents, and queues the documents. kbfs.index_some reads queued
-- documents into a new segment, and merges small or worn segments into it by reading their documents
-- again. So each live document has a current entry, or is queued, or has history that the index has
-- not taken in. A search scans the last two kinds, and so is never out of date.
--
-- The server reads every word itself, so an agent can ask for this work and cannot affect its result.

-- Packs a document of a posting into an integer: 12 bits of slot, 8 of grade and 11 of term count.
create or replace function kbfs.hit(p_slot bigint, p_grade integer, p_count bigint) returns integer
language sql immutable as $$
    select ((((p_slot << 8) | p_grade) << 11) | least(p_count, 2047))::integer
$$;

-- A document's length on a logarithmic scale, with eight steps for each doubling.
create or replace function kbfs.grade(p_length bigint) returns integer language sql immutable as $$
    select least(255, round(8 * ln(p_length + 1::float) / ln(2::float)))::integer
$$;

-- A shelf is eight consecutive segments, whose postings for a term one index probe finds.
create or replace function kbfs.shelves(p_base bigint) returns integer[]
language plpgsql stable as $$
begin
    return array(select distinct id >> 3 from kbfs.index_segments where base_id = p_base
                 order by 1 desc);
end $$;

create or replace function kbfs.postings(p_base bigint, p_shelves integer[], p_term text)
returns setof kbfs.index_postings language sql stable as $$
    select p.* from unnest(p_shelves) as shelf, lateral (
        select * from kbfs.index_postings
        where base_id = p_base and segment >> 3 = shelf and term = p_term offset 0) p
$$;

-- The number of the entry that a hit in this segment stands for.
create or replace function kbfs.number_of(p_segment integer, p_hit integer) returns bigint
language sql immutable as $$
    select p_segment * 4096::bigint + (p_hit >> 19)
$$;

create or replace function kbfs.entries_with_term(p_base bigint, p_shelves integer[], p_term text)
returns table (number bigint) language sql stable as $$
    select kbfs.number_of(segment, unnest(hits)) from kbfs.postings(p_base, p_shelves, p_term)
$$;

create or replace function kbfs.entries(p_base bigint, p_node uuid) returns setof kbfs.index_entries
language sql stable as $$
    select * from kbfs.index_entries where node = p_node and base_id = p_base offset 0
$$;

create or replace function kbfs.entries_of_segment(p_base bigint, p_segment integer)
returns setof kbfs.index_entries language sql stable as $$
    select * from kbfs.index_entries where base_id = p_base
      and number between p_segment * 4096::bigint and p_segment * 4096::bigint + 4095 offset 0
$$;

create or replace function kbfs.live_entry(p_base bigint, p_number bigint)
returns setof kbfs.index_entries language sql stable as $$
    select * from (select * from kbfs.index_entries
                   where base_id = p_base and number = p_number offset 0) e
    where retired is null
$$;

-- The nodes that a search must scan: those queued, or changed since p_revision. One may come twice.
create or replace function kbfs.unindexed(p_base bigint, p_revision bigint)
returns table (node uuid) language sql stable as $$
    select node from kbfs.index_queue where base_id = p_base
    union all
    select node from kbfs.history where base_id = p_base and revision > p_revision and kind <> 'folder'
$$;

-- Takes the index's lock, and says whether it got it. It updates the row, so that a caller above read
-- committed fails if the index has changed since its snapshot.
create or replace function kbfs.lock_index(p_base bigint, p_waits boolean) returns boolean
language plpgsql as $$
begin
    if not p_waits then
        perform from kbfs.indexes where base_id = p_base for no key update skip locked;
        if not found then
            return false;
        end if;
    end if;
    update kbfs.indexes set revision = revision where base_id = p_base;
    return found;
end $$;

-- Takes in about p_most rows of history, and says whether there were any. If a node changes
-- meanwhile, it has newer history, so a later call takes it in again.
create or replace function kbfs.take_in(p_base bigint, p_most bigint) returns boolean
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    v_after constant bigint := (select revision from kbfs.indexes where base_id = p_base);
    v_upto constant bigint := coalesce(
        (select revision from kbfs.history where base_id = p_base and revision > v_after
         order by revision offset p_most limit 1),
        (select revision from kbfs.bases where id = p_base));
    v_nodes constant uuid[] := array(
        select distinct node from kbfs.history
        where base_id = p_base and revision > v_after and revision <= v_upto and kind <> 'folder');
begin
    update kbfs.index_entries set retired = v_upto where base_id = p_base and number = any(array(
        select e.number from unnest(v_nodes) as changed, kbfs.entries(p_base, changed) e
        where e.retired is null and not exists (
            select from kbfs.node(p_base, changed) n, kbfs.searched(p_base, n.content, n.size) s
            where n.live and n.kind = 'document'
              and (s.content, s.is_markup, n.name) = (e.content, e.is_markup, e.name))));
    delete from kbfs.index_queue where base_id = p_base and node = any(v_nodes);
    insert into kbfs.index_queue
    select p_base, n.id, s.size from unnest(v_nodes) as changed, kbfs.node(p_base, changed) n,
                                     kbfs.searched(p_base, n.content, n.size) s
    where n.live and n.kind = 'document'
      and not exists (select from kbfs.entries(p_base, changed) where retired is null);
    update kbfs.indexes set revision = v_upto where base_id = p_base;
    perform kbfs.note_textless(p_base);
    return v_upto > v_after;
end $$;

-- Those of these nodes that are live documents, with what the index reads of each.
create or replace function kbfs.to_index(p_base bigint, p_nodes uuid[])
returns table (node uuid, name text, content bytea, is_markup boolean, size bigint)
language sql stable as $$
    select n.id, n.name, s.content, s.is_markup, s.size
    from unnest(p_nodes) as wanted, kbfs.node(p_base, wanted) n, kbfs.searched(p_base, n.content, n.size) s
    where n.live and n.kind = 'document'
$$;

-- The entries of a new segment for these nodes, numbered by their slots alone.
create or replace function kbfs.new_entries(p_base bigint, p_nodes uuid[]) returns kbfs.index_entries[]
language plpgsql stable as $$
begin
    return array(
        select row(p_base, row_number() over () - 1, p.length, null, d.node, p.is_portuguese, d.content,
                   d.name, d.is_markup)::kbfs.index_entries
        from kbfs.to_index(p_base, p_nodes) d, kbfs.profile(p_base, d.content, null, d.size) p);
end $$;

-- Reads the words of those entries. A full segment's words take about 100 MB to group.
create or replace function kbfs.read_words(p_base bigint, p_entries kbfs.index_entries[])
returns setof kbfs.word_hits language plpgsql stable
set work_mem = '64MB' set hash_mem_multiplier = 2.5 set enable_hashagg = on as $$
begin
    return query
        select e.is_portuguese, c.word, array_agg(kbfs.hit(e.number, e.grade, c.count))
        from (select *, kbfs.grade(length) as grade from unnest(p_entries) offset 0) e,
             kbfs.counted(p_base, e.name, e.content, null) c
        group by 1, 2;
end $$;

-- Writes a segment of new entries, and takes their nodes off the queue. It reads their words, unless
-- the caller has them already. It groups by sorting, since the hits must be in order anyway.
create or replace function kbfs.write_segment(
    p_base bigint, p_nodes uuid[], p_entries kbfs.index_entries[], p_words kbfs.word_hits[] default null)
returns void language plpgsql set work_mem = '64MB' set enable_hashagg = off as $$
declare
    v_segment integer;
begin
    update kbfs.indexes set last_segment = last_segment + 1 where base_id = p_base
    returning last_segment into v_segment;
    insert into kbfs.index_segments (base_id, id, documents, length)
    select p_base, v_segment, count(*), sum(length) from unnest(p_entries) having count(*) > 0;
    insert into kbfs.index_entries (base_id, number, length, node, is_portuguese, content, name, is_markup)
    select p_base, v_segment * 4096::bigint + number, length, node, is_portuguese, content, name, is_markup
    from unnest(p_entries);
    with word as materialized (
        select word, read, w.terms is null as is_new,
               coalesce(w.terms, kbfs.terms(p_base, (read).is_portuguese, word)) as terms
        from (select (read).word, read from (
                  select unnest(p_words) as read
                  union all
                  select w from kbfs.read_words(p_base, p_entries) w where p_words is null) r
              order by 1) r
        left join lateral (
            select terms from kbfs.index_words w where w.word = r.word and w.base_id = p_base
              and w.is_portuguese = (read).is_portuguese offset 0) w on true
    ), new_words as (
        insert into kbfs.index_words (base_id, is_portuguese, word, terms)
        select p_base, (read).is_portuguese, word, terms from word where is_new
    )
    insert into kbfs.index_postings (base_id, segment, documents, term, spellings, hits)
    select p_base, v_segment, cardinality(hits), term, spellings, hits from (
        select term, spellings, case
            when cardinality(words) = 1 and cardinality(words[1].hits) = 1 then words[1].hits
            else array(select (document << 11) | least(sum(count), 2047)::integer
                       from (select hit >> 11 as document, hit & 2047 as count
                             from (select unnest((unnest(words)).hits) as hit) h) h
                       group by document order by document) end as hits
        from (select term, string_agg(word, ' ') as spellings, array_agg(read) as words
              from (select unnest(terms) collate "C" as term, word, read from word) t
              group by term offset 0) joined offset 0) summed;
    delete from kbfs.index_queue where base_id = p_base and node = any(p_nodes);
end $$;

create or replace function kbfs.spellings(p_spellings text) returns setof text
language sql immutable as $$
    select unnest(string_to_array(p_spellings, ' '))
$$;

-- Removes a segment, and the words that no other segment has.
create or replace function kbfs.drop_segment(p_base bigint, p_segment integer) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    v_shelves constant integer[] := kbfs.shelves(p_base);
begin
    with gone as (
        delete from kbfs.index_postings where segment = p_segment and base_id = p_base
        returning term, spellings
    ), doubtful as materialized (
        -- Most terms are spelt just the same in another segment, which is quick to find.
        select * from gone g where not exists (
            select from kbfs.postings(p_base, v_shelves, g.term) p
            where p.segment <> p_segment and p.spellings = g.spellings offset 0)
    )
    delete from kbfs.index_words where ctid = any(array(
        select w.ctid from doubtful d, lateral (
            select kbfs.spellings(d.spellings) as word except
            select kbfs.spellings(p.spellings) from kbfs.postings(p_base, v_shelves, d.term) p
            where p.segment <> p_segment) lost, lateral (
            select ctid from kbfs.index_words
            where word = lost.word and base_id = p_base and d.term = any(terms) offset 0) w));
    delete from kbfs.index_entries where base_id = p_base
      and number between p_segment * 4096::bigint and p_segment * 4096::bigint + 4095;
    delete from kbfs.index_segments where base_id = p_base and id = p_segment;
end $$;

-- Each segment's documents and length, without its retired entries. A segment is worn if half of its
-- entries are retired, or if it has the words of a version that gc has pruned.
create or replace function kbfs.segments(p_base bigint)
returns table (id integer, documents bigint, length bigint, is_worn boolean) language sql stable as $$
    select s.id, s.documents - coalesce(r.documents, 0), s.length - coalesce(r.length, 0),
           coalesce(2 * r.documents >= s.documents
                    or r.first <= (select pruned from kbfs.bases where id = p_base), false)
    from kbfs.index_segments s left join (
        select number / 4096 as id, count(*) as documents, sum(length)::bigint as length,
               min(retired) as first
        from kbfs.index_entries where base_id = p_base and retired is not null group by 1) r
        using (id)
    where s.base_id = p_base
$$;

-- Writes one segment of at most p_budget bytes, or of one document of at most p_largest, and says
-- whether there was anything to do. It merges in worn segments, and those no larger than the new one
-- so far, so a document is read again only when its segment doubles. With p_merges_all it merges in
-- any that fit.
create or replace function kbfs.index_some(
    p_base bigint, p_budget bigint, p_largest bigint, p_merges_all boolean)
returns boolean language plpgsql set enable_seqscan = off set jit = off as $$
declare
    v record;
    v_nodes uuid[] := '{}';
    v_size bigint := 0;
    v_replaced integer[] := '{}';
    v_gains boolean;
begin
    for v in select node, size from kbfs.index_queue
             where base_id = p_base and size <= p_largest order by node limit 4096 loop
        exit when v_size + v.size > p_budget and v_nodes <> '{}';
        v_nodes := v_nodes || v.node;
        v_size := v_size + v.size;
    end loop;
    v_gains := v_nodes <> '{}';
    for v in select * from kbfs.segments(p_base) order by is_worn desc, length loop
        continue when v.documents > 0 and (
            v_size + v.length > p_budget or cardinality(v_nodes) + v.documents > 4096
            or not (v.is_worn or p_merges_all or v.length <= v_size));
        v_nodes := v_nodes || array(
            select node from kbfs.entries_of_segment(p_base, v.id) where retired is null);
        v_size := v_size + v.length;
        v_gains := v_gains or v.is_worn or v_replaced <> '{}';
        v_replaced := v_replaced || v.id;
        -- Dropping a segment takes time too, even if all its entries are retired.
        exit when v.documents = 0 and not p_merges_all;
    end loop;
    if v_gains then
        perform kbfs.write_segment(p_base, v_nodes, kbfs.new_entries(p_base, v_nodes));
        perform kbfs.drop_segment(p_base, unnest(v_replaced));
    end if;
    return v_gains;
end $$;

-- Gives a base an index with every document queued, unless it has one.
create or replace function kbfs.start_index(p_base bigint) returns void language sql as $$
    insert into kbfs.index_choices values (p_base, true)
    on conflict (base_id) do update set is_wanted = true;
    select kbfs.lock_texts(p_base);  -- a text that is being stored would not find the new index
    with started as (
        insert into kbfs.indexes (base_id, revision)
        select id, revision from kbfs.bases where id = p_base on conflict do nothing
        returning base_id)
    insert into kbfs.index_queue
    select p_base, id, size from kbfs.nodes
    where base_id = p_base and live and kind = 'document' and exists (select from started)
$$;

-- Starts the index of a base that has grown to need one, and says whether it did. A drop at the same
-- time writes the same row of index_choices, so one of the two waits, and the drop wins.
create or replace function kbfs.start_index_if_needed(p_base bigint) returns boolean
language plpgsql as $$
begin
    if exists (select from kbfs.indexes where base_id = p_base)
       or (select kbfs.documents_until_index(b) = 0 from kbfs.bases b where id = p_base) is not true then
        return false;
    end if;
    insert into kbfs.index_choices as c values (p_base, true)
    on conflict (base_id) do update set is_wanted = true where c.is_wanted;
    if not found then
        return false;
    end if;
    perform kbfs.start_index(p_base);
    return true;
end $$;

create or replace function kbfs.drop_index(p_base bigint) returns void language sql as $$
    insert into kbfs.index_choices values (p_base, false)
    on conflict (base_id) do update set is_wanted = false;
    delete from kbfs.indexes where base_id = p_base
$$;

create or replace function kbfs.count_segments(p_base bigint) returns bigint language sql stable as $$
    select count(*) from kbfs.index_segments where base_id = p_base
$$;

-- One step of `kbfs index`, which waits for the lock. It says whether there was anything to do.
create or replace function kbfs.build_index(p_base bigint) returns boolean
language plpgsql as $$
begin
    if not kbfs.lock_index(p_base, true) then
        return false;
    end if;
    perform kbfs.take_in(p_base, 100000);
    return kbfs.index_some(p_base, 16777216, 9223372036854775807, true);
end $$;

-- One step of upkeep, which says whether there was anything to do. With p_hurries it is small, skips
-- large documents, and does not wait for the lock.
create or replace function kbfs.index_step(p_base bigint, p_hurries boolean) returns boolean
language plpgsql as $$
begin
    if not kbfs.lock_index(p_base, not p_hurries) then
        return false;
    elsif p_hurries then
        perform kbfs.take_in(p_base, 5000);
        return kbfs.index_some(p_base, 1048576, 1048576, false);
    end if;
    perform kbfs.take_in(p_base, 100000);
    return kbfs.index_some(p_base, 16777216, 9223372036854775807, false);
end $$;

-- A writer calls this after its commits. It does one step of indexing if enough has changed and the
-- lock is free, and says whether it did. With p_hurries it skips large documents. Starting an index is
-- a step of its own, as gc would wait for all of that transaction, and commits for gc.
create or replace function kbfs_api.keep_index(p_run text, p_base bigint, p_hurries boolean)
returns boolean language plpgsql as $$
declare
    v_budget constant bigint := case when p_hurries then 1048576 else 8388608 end;
    v_largest constant bigint := case when p_hurries then v_budget else 9223372036854775807 end;
    v_worth constant bigint := 131072;
    v_after bigint;
    v_took_in boolean := false;
begin
    perform kbfs.require_read(p_base);
    perform kbfs.require_write(kbfs.require_run(p_run), p_base);
    select revision into v_after from kbfs.indexes where base_id = p_base;
    if not found then
        return kbfs.start_index_if_needed(p_base);
    end if;
    if (select sum(greatest(size, 4096)) >= v_worth from (
            select size from kbfs.history where base_id = p_base and revision > v_after limit 32) h)
    then
        v_took_in := kbfs.lock_index(p_base, false) and kbfs.take_in(p_base, 5000);
    end if;
    if (select sum(greatest(size, 4096)) >= v_worth from (
            select size from kbfs.index_queue
            where base_id = p_base and size <= v_largest limit 32) q)
       and kbfs.lock_index(p_base, false) then
        return kbfs.index_some(p_base, v_budget, v_largest, false);
    end if;
    return v_took_in;
end $$;

-- How many documents a search of the base must scan.
create or replace function kbfs_api.unindexed(p_base bigint) returns bigint
language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    if v_at is not null then  -- the number would tell of later changes
        return 0;
    end if;
    return coalesce(
        (select (select count(distinct node) from kbfs.unindexed(p_base, revision))
         from kbfs.indexes where base_id = p_base),
        (select documents from kbfs.bases where id = p_base));
end $$;

-- Removes every word of every version of these nodes. The caller holds the index's lock.
create or replace function kbfs.unindex(p_base bigint, p_nodes uuid[]) returns void
language plpgsql as $$
declare
    v_segment integer;
begin
    for v_segment in
        select distinct e.number / 4096 from unnest(p_nodes) as id, kbfs.entries(p_base, id) e
    loop
        insert into kbfs.index_queue
        select p_base, n.id, n.size
        from kbfs.entries_of_segment(p_base, v_segment) e, kbfs.node(p_base, e.node) n
        where e.retired is null on conflict do nothing;
        perform kbfs.drop_segment(p_base, v_segment);
    end loop;
    delete from kbfs.index_queue where base_id = p_base and node = any(p_nodes);
end $$;

-- Deletes the rows of a dropped index. Foreign keys would do that too, but would slow every insert.
create or replace function kbfs.index_dropped() returns trigger language plpgsql as $$
begin
    delete from kbfs.index_postings where base_id = old.base_id
      and segment = any(array(select id from kbfs.index_segments where base_id = old.base_id));
    delete from kbfs.index_words where base_id = old.base_id;
    delete from kbfs.index_entries where base_id = old.base_id;
    delete from kbfs.index_segments where base_id = old.base_id;
    delete from kbfs.index_queue where base_id = old.base_id;
    return null;
end $$;

do $$ begin
    create trigger dropped after delete on kbfs.indexes
    for each row execute function kbfs.index_dropped();
exception when duplicate_object then
    null;
end $$;
