-- Finding the index's best entries for some terms, without scoring every entry that has one.
--
-- The method is MaxScore. Once enough entries have been scored, the worst of the best is a bar that
-- any other must reach. No count lifts a term's score above its weight, so an entry that has only the
-- commonest terms cannot reach the bar. Only the postings of the rarer terms are read through, and
-- their entries are looked up in the others for as long as they can still reach it.

-- The score of a hit. p_saturations has BM25's length norm for each grade.
create or replace function kbfs.score_of_hit(p_weight float, p_hit integer, p_saturations float[])
returns float language sql immutable as $$
    select kbfs.score(p_weight, p_hit & 2047, p_saturations[((p_hit >> 11) & 255) + 1])
$$;

-- Some entries' numbers, as the slots of each segment.
create or replace function kbfs.slots(p_numbers bigint[]) returns table (segment integer, slots integer[])
language sql immutable as $$
    select (number >> 12)::integer, array_agg((number & 4095)::integer)
    from (select unnest(p_numbers) as number) n group by 1
$$;

-- Gives the best p_limit entries, or all if that is null, with their exact scores and with some others.
-- Among equals the lower number is better. It leaves out p_skipped, and what is not in p_only if that
-- is given. An entry has one language, so it takes one language of one segment at a time.
create or replace function kbfs.best_entries(
    p_base bigint, p_terms text[], p_weights float[], p_saturations float[], p_limit bigint,
    p_skipped bigint[], p_only bigint[])
returns table (number bigint, score float) language plpgsql stable as $$
declare
    v_shelves constant integer[] := kbfs.shelves(p_base);
    v record;
    v_best float[] := '{}';
    v_bar float := 0;
    v_read integer;  -- how many of the terms are read through
    v_weight float;
    v_needed float;  -- what an entry must have scored so far, to still reach the bar
    v_documents integer[];  -- each is a slot and a grade, as at the start of a hit
    v_scores float[];
begin
    if p_limit = 0 or p_only = '{}' then
        return;
    end if;
    -- The terms are in order, the rarest first. A term's reach is the most that it and all later ones
    -- can add to a score. The segments that promise most come first, and so raise the bar early.
    for v in
        select * from (
            select segment, array_agg(posting order by n) as postings,
                   array_agg(weight order by n) as weights, array_agg(reach order by n) || 0::float as reaches
            from (select p.segment, p.ctid as posting, t.*,
                         sum(kbfs.score(weight, 2047, p_saturations[1]))
                             over (partition by p.segment, is_portuguese order by n desc) as reach
                  from (select *, row_number() over (order by weight desc, term) as n,
                               starts_with(term, kbfs.term(p_base, true, '')) as is_portuguese
                        from unnest(p_terms, p_weights) as t(term, weight)) t,
                       unnest(v_shelves) as shelf, lateral (
                           select ctid, segment from kbfs.index_postings
                           where base_id = p_base and segment >> 3 = shelf and term = t.term offset 0) p) p
            group by segment, is_portuguese) s
        left join kbfs.slots(p_skipped) skipped(segment, skipped) using (segment)
        left join kbfs.slots(p_only) allowed(segment, allowed) using (segment)
        where p_only is null or allowed is not null
        order by reaches[1] desc
    loop
        exit when v.reaches[1] < v_bar;
        v_read := 1;
        while v_read < cardinality(v.postings) and v.reaches[v_read + 1] >= v_bar loop
            v_read := v_read + 1;
        end loop;
        v_needed := v_bar - v.reaches[v_read + 1];
        if v_read = 1 then  -- the usual case, in which nothing need be added up
            v_weight := v.weights[1];
            select array_agg(hit >> 11), array_agg(kbfs.score_of_hit(v_weight, hit, p_saturations))
            into v_documents, v_scores
            from (select unnest(hits) as hit from kbfs.index_postings where ctid = v.postings[1]) h
            where kbfs.score_of_hit(v_weight, hit, p_saturations) >= v_needed;
        else
            select array_agg(document), array_agg(sum) into v_documents, v_scores from (
                select hit >> 11 as document, sum(kbfs.score_of_hit(weight, hit, p_saturations))
                from (select weight, unnest((select hits from kbfs.index_postings where ctid = posting)) as hit
                      from unnest(v.postings[:v_read], v.weights[:v_read]) as p(posting, weight)) h
                group by 1) s
            where sum >= v_needed;
        end if;
        for v_term in v_read + 1 .. cardinality(v.postings) loop
            exit when v_documents is null;
            v_weight := v.weights[v_term];
            v_needed := v_bar - v.reaches[v_term + 1];
            -- width_bucket is a binary search. Joining nothing to the hits fetches them once for all.
            select array_agg(document), array_agg(sum) into v_documents, v_scores from (
                select document, so_far + case when hit >> 11 = document
                    then kbfs.score_of_hit(v_weight, hit, p_saturations) else 0 end as sum
                from (select document, so_far, hits[width_bucket((document << 11) | 2047, hits)] as hit
                      from (select hits, unnest(v_documents) as document, unnest(v_scores) as so_far
                            from (select hits || '{}'::integer[] as hits from kbfs.index_postings
                                  where ctid = v.postings[v_term] offset 0) p) d offset 0) h offset 0) s
            where sum >= v_needed;
        end loop;
        if v_documents is not null and (v.skipped is not null or v.allowed is not null) then
            select array_agg(document), array_agg(sum) into v_documents, v_scores
            from unnest(v_documents, v_scores) as s(document, sum)
            where document >> 8 not in (select unnest(v.skipped))
              and (p_only is null or document >> 8 in (select unnest(v.allowed)));
        end if;
        continue when v_documents is null;
        return query
            select v.segment * 4096::bigint + (document >> 8), sum
            from unnest(v_documents, v_scores) as s(document, sum) order by 2 desc, 1 limit p_limit;
        if p_limit is not null then
            v_best := v_best || v_scores;
        end if;
        if cardinality(v_best) >= p_limit then
            v_best := array(select unnest(v_best) order by 1 desc limit p_limit);
            v_bar := v_best[p_limit];
        end if;
    end loop;
end $$;
