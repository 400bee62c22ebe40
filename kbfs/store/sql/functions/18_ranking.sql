-- Ranked search, by BM25. Start reading at kbfs_api.ranked.
--
-- A query is split into parts, and each part has a term in English and one in Portuguese. A
-- document's counts of those terms come from the index's postings, or from a scan if the index is
-- behind for it or the run has changed it. Both are scored with the same statistics, called the
-- tally: the number of documents, their total length, and how many have each part.
--
-- An exact part is a phrase, or a term such as C++. The index has no positions, so the store gives
-- the documents that have its words as candidates, and the client reads them (search/ranking.py).

create or replace function kbfs.words_of(p_text text) returns table (word text)
language sql immutable as $$
    select distinct word from unnest(string_to_array(kbfs.spaced(normalize(p_text)), ' ')) as word
    where word <> '' and octet_length(word) <= 80
$$;

-- The numbered parts of a query, each with its stem in both languages. Stop words are left out,
-- unless they are in an exact part or the query has nothing else. A Portuguese one is left out only
-- if there are two, as "os" alone may well be English.
create or replace function kbfs.asked(p_query text, p_exact jsonb)
returns table (part bigint, is_portuguese boolean, stem text) language sql stable as $$
    with word as (
        select word, ts_lexize('english_stem', kbfs.lowered(word)) = '{}' as is_english,
               ts_lexize('portuguese_stem', kbfs.lowered(word)) = '{}' as is_portuguese
        from kbfs.words_of(p_query)
    ), marked as (
        select word,
               (is_english or is_portuguese and (select count(*) > 1 from word w where w.is_portuguese))
               and word not in (select w.word from jsonb_array_elements(p_exact) as exact,
                                                   kbfs.words_of(exact ->> 'text') w) as is_stop
        from word
    ), piece as (
        select distinct unnest(kbfs.parts(word)) collate "C" as part from marked
        where not is_stop or not exists (select from marked where not is_stop)
    ), part as (
        -- A single character counts only where the query has it alone.
        select part from piece p where not (part ~ ('^' || kbfs.unspaced() || '$') and exists (
            select from piece pair where length(pair.part) = 2 and strpos(pair.part, p.part) > 0))
    )
    select min(number), is_portuguese, kbfs.stem(part, is_portuguese)
    from (select *, dense_rank() over (order by kbfs.stem(part, false) collate "C") as number
          from part) p, unnest(array[false, true]) as is_portuguese
    group by 2, 3
$$;

-- The terms of each exact part of a query. A document with the part has all the needed ones.
create or replace function kbfs.exact_terms(p_base bigint, p_exact jsonb)
returns table (exact integer, is_portuguese boolean, term text, is_needed boolean)
language sql stable as $$
    select (e.n - 1)::integer, is_portuguese,
           kbfs.term(p_base, is_portuguese, kbfs.stem(p.part, is_portuguese)),
           bool_or(p.n = 1 and w.word in (select * from kbfs.words_of(e.exact ->> 'words')))
    from jsonb_array_elements(p_exact) with ordinality as e(exact, n),
         kbfs.words_of(e.exact ->> 'text') w,
         unnest(kbfs.parts(w.word)) with ordinality as p(part, n),
         unnest(array[false, true]) as is_portuguese
    group by 1, 2, 3
$$;

-- One term's BM25 score, without the constant factor k1 + 1. Adding and taking 4,096 rounds it to a
-- multiple of 2^-40. Sums of those are exact, so no document's score depends on the order of its terms.
create or replace function kbfs.score(p_weight float, p_count float, p_saturation float) returns float
language sql immutable as $$
    select p_weight / (1 + p_saturation / p_count) + 4096 - 4096
$$;

-- The best `limit` documents for `query`, in the whole base or directly in `folders`. A run passes
-- the `hidden` nodes and `places` that it does not show as stored, and its `own` documents, each with
-- a `hash` or a span of p_data. To rank several bases on one scale, pass the sum of their tallies as
-- `among`. The answer also has the words that matched, each part's weight, and the base's tally.
--
-- It also gives each candidate for an exact part, with the bonus that it earns if it has the part.
-- The bonus lifts the score of the part's words to BM25's ceiling for them, which no count reaches. A
-- tenth of their own score is added, to order such documents.
--
-- A snapshot gives the same answer whatever has happened since. What has changed is scanned as it was.
-- Equal scores are ordered by place and not by the index's numbers, so all of them must be looked at.
create or replace function kbfs_api.ranked(p_base bigint, p_ask jsonb, p_data bytea) returns json
language plpgsql stable as $$
declare
    v_k1 constant float := 1.5;
    v_b constant float := 0.75;
    v_limit constant integer := p_ask -> 'limit';
    v_folders constant uuid[] := array(select jsonb_array_elements_text(p_ask -> 'folders'));
    v_shelves integer[];
    v_exact constant jsonb := p_ask -> 'exact';
    v_required constant integer[] := array(
        select n - 1 from jsonb_array_elements(v_exact) with ordinality as e(exact, n)
        where (exact -> 'is_required')::boolean);
    v_has_required constant boolean := v_required <> '{}';
    v_among constant jsonb := p_ask -> 'among';
    -- The folders are checked after the ranking, so with folders the ranking cannot be cut short.
    v_enough constant integer := case when v_folders = '{}' and p_base > 0 then v_limit end;
    v_revision bigint;
    v_hidden uuid[];
    v_scanned uuid[];
    v_outdated bigint[];
    v_changed integer[];  -- the segments that have outdated entries
    v_inside bigint[];
    v_documents float;
    v_length float;
    v_answer json;
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    v_shelves := kbfs.shelves(p_base);
    if not exists (select from kbfs.asked(p_ask ->> 'query', v_exact)) then
        return json_build_object('documents', null, 'words', null, 'weights', null, 'tally', null);
    end if;
    v_hidden := array(
        select jsonb_array_elements_text(p_ask -> 'hidden')::uuid union
        select n.id from jsonb_array_elements(p_ask -> 'places') as place,
                         kbfs.child_seen(p_base, v_at, (place ->> 0)::uuid, place ->> 1) n);
    select least(revision, v_at) into v_revision from kbfs.indexes where base_id = p_base;
    if found then
        v_scanned := array(select distinct node from kbfs.unindexed(p_base, v_revision));
    else
        v_scanned := array(
            select id from kbfs.nodes_seen(p_base, v_at) where live and kind = 'document');
    end if;
    with outdated as (
        select number, length from kbfs.index_entries where base_id = p_base and retired is not null
        union
        select e.number, e.length from unnest(v_scanned || v_hidden) as id, kbfs.entries(p_base, id) e
    )
    select coalesce(array_agg(number), '{}'), coalesce(array_agg(distinct number / 4096), '{}'),
           (select coalesce(sum(documents), 0) from kbfs.index_segments where base_id = p_base)
           - count(*),
           (select coalesce(sum(length), 0) from kbfs.index_segments where base_id = p_base)
           - coalesce(sum(length), 0)
    into v_outdated, v_changed, v_documents, v_length from outdated;
    -- For small folders, it is quicker to filter by their entries first than to rank the whole base.
    if v_folders <> '{}' and not exists (
        select from unnest(v_folders) as folder, kbfs.children_seen(p_base, v_at, folder) offset 5000) then
        v_inside := array(select e.number from unnest(v_folders) as folder,
                              kbfs.children_seen(p_base, v_at, folder) n, kbfs.entries(p_base, n.id) e);
    end if;

    -- In order: the query's terms; their counts in scanned documents, and their postings; the
    -- statistics; the candidates for exact parts; the scores. The joins are full joins because
    -- Postgres never runs one as a nested loop, however few rows it expects.
    with asked as materialized (
        select part, is_portuguese, kbfs.term(p_base, is_portuguese, stem) collate "C" as term,
               -- Every word with this stem has these letters.
               left(stem, greatest(1, least(4, length(stem) - 2))) as letters
        from kbfs.asked(p_ask ->> 'query', v_exact)
    ), exact_terms as materialized (
        select e.exact, e.is_portuguese, e.is_needed, a.term, a.part,
               count(*) filter (where e.is_needed)
                   over (partition by e.exact, e.is_portuguese) as needed
        from kbfs.exact_terms(p_base, v_exact) e join asked a on a.term = e.term
    ), scanned as materialized (
        select -row_number() over () as number, d.*, s.content as searched, p.* from (
            select n.parent, n.name, n.content, null::bytea as data, n.size
            from (select unnest(v_scanned) except select unnest(v_hidden)) s(id),
                 kbfs.node_seen(p_base, v_at, s.id) n
            where n.live and n.kind = 'document'
            union all
            select (own ->> 'parent')::uuid, own ->> 'name', decode(own ->> 'hash', 'hex'),
                   substring(p_data from (own ->> 'start')::integer + 1 for (own ->> 'size')::integer),
                   (own ->> 'size')::bigint
            from jsonb_array_elements(p_ask -> 'own') as own
            where v_at is null or not own ? 'hash') d,
            kbfs.searched(p_base, d.content, d.size) s, kbfs.profile(p_base, s.content, d.data, s.size) p
    ), scanned_hits as materialized (
        select d.number, kbfs.grade(d.length) as grade, d.is_portuguese, c.word, c.count
        from scanned d, lateral (
            select * from kbfs.counted(p_base, d.name, d.searched, d.data) offset 0) c
        where octet_length(c.word) > length(c.word)
           or lower(c.word collate "C") like any(array(select distinct '%' || letters || '%' from asked))
    ), scanned_words as materialized (
        select w.is_portuguese, w.word, a.term, a.part from (
            select is_portuguese, word, kbfs.terms(p_base, is_portuguese, word) as terms
            from scanned_hits group by 1, 2 offset 0) w
        join asked a on a.term = any(w.terms collate "C")
    ), scanned_counts as materialized (
        select w.term, w.part, h.number, h.grade, least(sum(h.count), 2047)::float as count
        from scanned_hits h join scanned_words w using (is_portuguese, word)
        group by 1, 2, 3, 4
    ), postings as materialized (
        select a.term, a.part, a.is_portuguese, p.segment, p.spellings, p.hits, p.documents - case
            when p.segment = any(v_changed) then (
                select count(*) from (select unnest(p.hits) as hit) h
                where kbfs.number_of(p.segment, hit) in (select unnest(v_outdated)))
            else 0 end as documents
        from asked a, kbfs.postings(p_base, v_shelves, a.term) p
    ), tally as materialized (
        select (v_documents + count(*))::bigint as documents,
               (v_length + coalesce(sum(length), 0))::bigint as length,
               array(select sum(documents)::bigint from (
                         select part, 0 as documents from asked
                         union all select part, documents from postings
                         union all select part, 1 from scanned_counts) counted
                     group by part order by part) as having
        from scanned
    ), whole as materialized (
        select t.documents::float, t.having,
               greatest(t.length, 1)::float / greatest(t.documents, 1) as average
        from tally, jsonb_to_record(coalesce(v_among, to_jsonb(tally)))
             as t(documents bigint, length bigint, "having" bigint[])
    ), weights as materialized (
        -- A part may have two Portuguese terms, and so count a document twice. No weight may be negative.
        select array_agg(ln(1 + (documents - having_it + 0.5) / (having_it + 0.5)) order by part) as all
        from whole w, unnest(w.having::float[]) with ordinality as p(counted, part),
             least(counted, documents) as having_it
    ), saturations as materialized (
        select array_agg(v_k1 * (1 - v_b + v_b * (2 ^ (grade / 8::float) - 1) / average)
                         order by grade) as all
        from whole, generate_series(0, 255) as grade
    ), ceilings as materialized (
        select exact, sum((select w.all from weights w)[part]) as ceiling
        from (select distinct exact, part from exact_terms) p group by exact
    ), hopeful as materialized (
        -- The documents that may have some exact part, and may have all that are required.
        select number, json_object_agg(exact, (v_k1 + 1) * (greatest(ceiling - score, 0) + score / 10)
                                       order by exact) as bonuses
        from (select h.number, e.exact,
                     sum(kbfs.score((select w.all from weights w)[e.part], h.count,
                                    (select s.all from saturations s)[h.grade + 1])) as score
              from exact_terms e, lateral (
                  select kbfs.number_of(segment, hit), (hit >> 11) & 255, hit & 2047
                  from (select segment, unnest(hits) as hit from postings where term = e.term) p
                  union all
                  select number, grade, count from scanned_counts where term = e.term
              ) h(number, grade, count)
              where v_limit > 0 group by h.number, e.exact, e.needed
              having count(*) filter (where e.is_needed) = e.needed and e.needed > 0) had
        join ceilings using (exact)
        group by number having array_agg(exact) @> v_required
    ), scores as (
        select s.number, s.score, is_hopeful, case when v_at is null then s.number end as tie,
               null::uuid as parent, null as name, null::bytea as content, null::bigint as size,
               null::boolean as is_portuguese
        from (select array_agg(term) as terms, array_agg((select w.all from weights w)[part]) as weights
              from asked) a,
             -- Every candidate for an exact part is scored, and then the best of the others.
             lateral (select true, null, v_outdated, array(
                          select number from hopeful
                          where v_inside is null or number in (select unnest(v_inside)))
                      union all
                      select false, v_enough + (select count(*) from hopeful),
                             v_outdated || array(select number from hopeful), v_inside
                      where not v_has_required) wanted(is_hopeful, most, skipped, allowed),
             kbfs.best_entries(p_base, a.terms, a.weights, (select s.all from saturations s), most,
                               skipped, allowed) s
        union all
        select number, score, number in (select number from hopeful), case when v_at is null then number end,
               parent, name, content, size, is_portuguese
        from (select * from scanned full join (
                  select number, sum(kbfs.score((select w.all from weights w)[part], count,
                                                (select s.all from saturations s)[grade + 1])) as score
                  from scanned_counts group by number) s using (number) offset 0) d
        where score is not null and (not v_has_required or number in (select number from hopeful))
        order by is_hopeful desc, score desc, tie limit v_enough + (select count(*) from hopeful)
    ), tied as (
        select s.number, s.score, s.is_hopeful, s.tie, d.* from scores s, lateral (
            select n.parent, n.name, n.content, n.size, e.is_portuguese
            from kbfs.live_entry(p_base, s.number) e, kbfs.node(p_base, e.node) n
            union all
            select s.parent, s.name, s.content, s.size, s.is_portuguese where s.number < 0 offset 0) d
        where v_folders = '{}' or d.parent in (select unnest(v_folders))
        order by s.is_hopeful desc, s.score desc, s.tie
        fetch first (v_limit + (select count(*) from hopeful)) rows with ties
    ), best as materialized (
        select * from tied order by is_hopeful desc, score desc, tie, name collate "C", parent
        limit v_limit + (select count(*) from hopeful)
    )
    select json_build_object(
        'documents', (
            select json_agg(json_build_object(
                'parent', parent, 'name', name, 'hash', encode(content, 'hex'), 'size', size,
                'score', score * (v_k1 + 1), 'is_portuguese', is_portuguese, 'bonuses', bonuses)
                order by score desc, tie, name collate "C", parent)
            from (select * from best full join hopeful using (number) offset 0) b
            where score is not null),
        'words', (
            select json_agg(w) from (
                select word, is_portuguese, part - 1 as part from scanned_words union
                select word, is_portuguese, part - 1 from (
                    select kbfs.spellings(spellings) as word, is_portuguese, part from postings
                    where segment in (select number / 4096 from best where number >= 0)) w
                -- The index has the words of later documents too.
                where v_at is null or (w.word, w.is_portuguese) in (
                    select c.word, b.is_portuguese from best b, kbfs.searched(p_base, b.content, b.size) s,
                                       kbfs.counted(p_base, b.name, s.content, null) c
                    where b.number >= 0)) w),
        'weights', (select w.all from weights w),
        'tally', (select to_json(t) from tally t))
    into v_answer;
    return v_answer;
end $$;
