-- The store's part of grep: ruling out documents, so that the client fetches and matches few.
--
-- The client sends needles, which are literal texts of which every match must contain one. A scan
-- looks for them in each document's bytes. With an index, a needle is split into pieces of words, a
-- trigram index finds the words that contain a piece, and their postings give the documents to scan.
-- If no needle is rare, the shape of a word that every match has may be.

create or replace function kbfs.needles(p_ask jsonb) returns bytea[] language sql immutable as $$
    select array(select decode(jsonb_array_elements_text(p_ask -> 'needles'), 'hex'))
$$;

create or replace function kbfs.is_wide(p_data bytea) returns boolean language sql immutable as $$
    select kbfs.byte_order(p_data) is not null
$$;

-- Whether these bytes are text that grep converts first: Windows-1252, or UTF-8 that is not in NFC.
create or replace function kbfs.is_spelt_otherwise(p_data bytea) returns boolean
language plpgsql stable as $$
begin
    return not kbfs.is_composed(convert_from(p_data, 'UTF8'));
exception when data_exception then
    return position(decode('00', 'hex') in p_data) = 0;
end $$;

-- Whether some content may have one of the needles. Content over 8 MiB always passes, and so do
-- UTF-16 and UTF-32, which the client decodes. Text that is spelt otherwise passes if a needle is not
-- ASCII. When case is ignored, the client takes its needles from the pattern's ASCII alone.
create or replace function kbfs.sift_bytes(
    p_base bigint, p_content bytea, p_size bigint, p_needles bytea[], p_ignore_case boolean)
returns table (passes boolean) language sql stable as $$
    select case
        when ''::bytea = any(p_needles) or p_size > 8388608 then true
        -- Content need not be text, but its escaped form is, and keeps every needle whole.
        when p_ignore_case then exists (
            select from (select lower(encode(data, 'escape') collate "C") as text, data
                         from kbfs.whole(p_base, p_content) offset 0) t, unnest(p_needles) as needle
            where strpos(t.text, encode(needle, 'escape') collate "C") > 0
               or kbfs.is_wide(data))
        else exists (
            select from kbfs.whole(p_base, p_content), unnest(p_needles) as needle
            where position(needle in data) > 0 or kbfs.is_wide(data)
               or encode(needle, 'hex') collate "C" ~ '^(..)*[89a-f]'
                  and kbfs.is_spelt_otherwise(data)) end
$$;

-- The same for a document. grep matches its text if it has one, and HTML's source as well.
create or replace function kbfs.sift(
    p_base bigint, p_content bytea, p_size bigint, p_needles bytea[], p_ignore_case boolean)
returns table (passes boolean) language sql stable as $$
    select (select passes from kbfs.sift_bytes(p_base, s.content, s.size, p_needles, p_ignore_case))
        or s.is_markup
           and (select passes from kbfs.sift_bytes(p_base, p_content, p_size, p_needles, p_ignore_case))
    from kbfs.searched(p_base, p_content, p_size) s
$$;

-- A folder's first documents by name, from p_first on. It does not read the rest of a large folder.
create or replace function kbfs.documents_from(
    p_base bigint, p_at bigint, p_folder uuid, p_first text, p_most bigint)
returns table (id uuid, name text, content bytea, size bigint) language sql stable as $$
    (select id, name, content, size from kbfs.nodes
     where base_id = p_base and parent = p_folder and live and name >= p_first
       and kind = 'document' and p_at is null order by name limit p_most)
    union all
    select s.id, s.name, s.content, s.size
    from (select n from kbfs.nodes n
          where base_id = p_base and parent = p_folder and live and name >= p_first
            and kind = 'document' and placed + 0 between 0 and p_at order by name limit p_most) stayed,
         kbfs.state_seen(stayed.n, p_at) s
    where p_at is not null
    union all
    select id, name, content, size from kbfs.departed(p_base, p_at, p_folder)
    where p_at is not null and name >= p_first and kind = 'document'
$$;

-- Whether a document has a needle of ASCII: null if not, and otherwise 'may'. With p_decides it is
-- 'does' where that is sure, since no accent follows that could change the needle's last letter.
create or replace function kbfs.look_for(p_needle bytea, p_data bytea, p_decides boolean)
returns table (verdict text) language sql immutable as $$
    select case
        when (data < decode('01', 'hex') or data > decode('fe', 'hex')) and kbfs.is_wide(data) then 'may'
        when at = 0 then null
        when p_decides and substring(data from at + length(p_needle) for 1) < decode('80', 'hex')
        then 'does' else 'may' end
    from (select data, position(p_needle in data) as at
          from (select p_data || ''::bytea as data offset 0) decompressed offset 0) found
$$;

-- Scans folders in their order, and each by name, for the documents that pass. With `names_all` it
-- gives the rest too, with no hash. A document of one chunk that has no extracted text comes with its
-- bytes, or with `decides` perhaps with the needle and no hash. The scan starts at the name `first` in
-- the first folder, and stops after `budget` bytes. Then a last row with `is_next` says where to go on.
create or replace function kbfs_api.sifted(p_base bigint, p_ask jsonb)
returns table (id text, parent text, name text, hash text, size bigint, data bytea, is_next boolean)
language plpgsql stable as $$
#variable_conflict use_column
declare
    v_needles constant bytea[] := kbfs.needles(p_ask);
    v_ignore_case constant boolean := p_ask -> 'ignore_case';
    v_names_all constant boolean := p_ask -> 'names_all';
    v_decides constant boolean := p_ask -> 'decides';
    v_first constant text := coalesce(p_ask ->> 'first', '');
    v_budget constant bigint := least((p_ask -> 'budget')::bigint, 8388608);
    v_least constant bigint := 2048;  -- what a smaller document counts as
    v_most constant bigint := v_budget / v_least + 2;
    v_takes_all constant boolean := ''::bytea = any(v_needles);
    -- The usual sieve needs none of the care that kbfs.sift takes, and is far quicker without it.
    v_only constant bytea := case when cardinality(v_needles) = 1 and not v_ignore_case
        and encode(v_needles[1], 'hex') collate "C" !~ '^(..)*[89a-f]' then v_needles[1] end;
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return query
        with listed as materialized (
            select *, sum(greatest(size, v_least)::float) over (rows unbounded preceding)
                      - greatest(size, v_least) < v_budget as fits
            from (select f.id as folder, n.*
                  from jsonb_array_elements_text(p_ask -> 'folders') with ordinality as f(id, rank),
                       kbfs.documents_from(p_base, v_at, f.id::uuid,
                                           case f.rank when 1 then v_first else '' end, v_most) n
                  order by f.rank, n.name collate "C" limit v_most) n)
        select id::text, folder, name, case verdict when 'may' then encode(content, 'hex') end, size,
               case verdict when 'may' then data when 'does' then v_only end, false
        from (
            select d.*, b.data, case
                when v_takes_all then 'may'
                when v_only is not null and b.data is not null
                then (select verdict from kbfs.look_for(v_only, b.data, v_decides))
                when (select passes from kbfs.sift(p_base, d.content, d.size, v_needles, v_ignore_case))
                then 'may' end as verdict
            from listed d left join lateral (
                select data from kbfs.blobs where base_id = p_base and hash = d.content
                  and not exists (select from kbfs.text_of(p_base, d.content) where text is not null)
                offset 0) b on true
            where fits offset 0) d
        where verdict is not null or v_names_all
        union all
        (select id::text, folder, name, null, size, null, true from listed where not fits limit 1);
end $$;

-- The entries that may have this piece of a word, or null if there are more than p_most hits. A
-- space at either end of the piece stands for the end of the word.
create or replace function kbfs.entries_with_piece(p_base bigint, p_piece text, p_most bigint)
returns bigint[] language plpgsql stable as $$
declare
    v_grams constant integer[] := kbfs.grams(p_base, p_piece);
    v_shelves constant integer[] := kbfs.shelves(p_base);
    v_found bigint[];
begin
    if v_grams = '{}' then
        return null;
    end if;
    v_found := array(
        select e.number from (
            select distinct terms[1] as term from (
                select * from kbfs.index_words
                where kbfs.grams(base_id, ' ' || lower(word) || ' ') @> v_grams offset 0) w
            where base_id = p_base and strpos(' ' || lower(word) || ' ', p_piece) > 0) t,
            kbfs.entries_with_term(p_base, v_shelves, t.term) e
        limit p_most + 1);
    return case when cardinality(v_found) <= p_most then v_found end;
end $$;

-- The entries that may have a needle, or null if the index cannot narrow them down.
create or replace function kbfs.entries_with(p_base bigint, p_needle bytea, p_most bigint)
returns bigint[] language plpgsql stable as $$
declare
    v_few constant integer := 200;
    v_words constant text[] := (
        select string_to_array(lower(kbfs.spaced(text) collate "C"), ' ')
        from kbfs.decoded(p_needle, null) where is_utf8);
    v_pieces constant text[] := array(
        select case when n > 1 then ' ' else '' end || word
               || case when n < cardinality(v_words) then ' ' else '' end
        from unnest(v_words) with ordinality as w(word, n)
        where word <> '' order by length(word) desc limit 8);
    v_piece text;
    v_with bigint[];
    v_found bigint[];
begin
    -- If any piece is rare, the long lists of the others need not be read.
    foreach v_piece in array v_pieces loop
        v_found := kbfs.entries_with_piece(p_base, v_piece, v_few);
        if v_found is not null then
            return v_found;
        end if;
    end loop;
    foreach v_piece in array v_pieces loop
        v_with := kbfs.entries_with_piece(p_base, v_piece, p_most);
        continue when v_with is null;
        v_found := array(select unnest(coalesce(v_found, v_with)) intersect select unnest(v_with));
        exit when cardinality(v_found) <= v_few;
    end loop;
    return v_found;
end $$;

-- The entries that have a word of some shape, or null if there are more than p_most hits. A shape has
-- only sets with bounds, and alternatives of those, so that no caller can make it slow to match. This
-- reads the words of every base, and so gives null too if those are larger than the base itself.
create or replace function kbfs.entries_with_shape(p_base bigint, p_shape text, p_most bigint)
returns bigint[] language plpgsql stable as $$
declare
    v_shelves constant integer[] := kbfs.shelves(p_base);
    v_shortest integer;
    v_has_single boolean;
    v_terms text[];
    v_found bigint[];
begin
    if (p_shape collate "C" ~ '^([[][^]:.=^|{[]+[]][{][0-9]{1,2},?[}][|]?)+$'
        and strpos(p_shape, chr(92)) = 0 and length(p_shape) <= 2000
        and pg_relation_size('kbfs.index_words') <= (
            select greatest(size, 1048576) from kbfs.bases where id = p_base)) is not true then
        return null;
    end if;
    -- Most words are ruled out by their length, which is far quicker. A shape of a single character
    -- is for words beyond ASCII.
    select min(length) filter (where length > 1), min(length) = 1 into v_shortest, v_has_single
    from unnest(string_to_array(p_shape, '|')) as branch,
         lateral (select sum(m[1]::integer) from regexp_matches(branch, '[{]([0-9]+)', 'g') m) l(length);
    v_terms := array(
        select terms[1] from kbfs.index_words
        where case when octet_length(word) >= v_shortest
                        or v_has_single and word >= chr(128)
                   then base_id = p_base and word ~ p_shape end
        limit p_most + 1);
    if cardinality(v_terms) > p_most then
        return null;
    end if;
    v_found := array(
        select e.number from (select distinct unnest(v_terms) as term) t,
                             kbfs.entries_with_term(p_base, v_shelves, t.term) e
        limit p_most + 1);
    return case when cardinality(v_found) <= p_most then v_found end;
end $$;

-- Names the documents that pass, by the index, in no order, and in the whole base if `folders` is empty.
-- If there is no index, or a scan would be about as quick, or it would have to read more than `most`
-- documents, it gives one row with `must_scan`. For a snapshot it scans by itself, since that answer
-- would tell of the words of later documents.
create or replace function kbfs_api.sifted_by_index(p_base bigint, p_ask jsonb)
returns table (must_scan boolean, id text, parent text, name text, hash text, size bigint)
language plpgsql stable as $$
declare
    v_needles constant bytea[] := kbfs.needles(p_ask);
    v_ignore_case constant boolean := p_ask -> 'ignore_case';
    v_folders constant uuid[] := array(select jsonb_array_elements_text(p_ask -> 'folders'));
    v_shelves integer[];
    v_revision bigint;
    v_most bigint;
    v_needle bytea;
    v_with bigint[];
    v_always bigint[];
    v_entries bigint[];
    v_unindexed uuid[];
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    v_shelves := kbfs.shelves(p_base);
    select least(i.revision, v_at), least(greatest(b.documents / 8, 1000), (p_ask ->> 'most')::bigint)
    into v_revision, v_most
    from kbfs.indexes i, kbfs.bases b where i.base_id = p_base and b.id = p_base;
    must_scan := not found;
    if found then
        v_unindexed := array(select node from kbfs.unindexed(p_base, v_revision) limit v_most + 1);
        v_always := array(
            select e.number from unnest(array[false, true]) as is_portuguese,
                kbfs.entries_with_term(p_base, v_shelves, kbfs.term(p_base, is_portuguese, '*')) e
            union all  -- the index has the words of their texts, and not of their sources
            select number from kbfs.index_entries
            where base_id = p_base and is_markup and retired is null);
        v_entries := v_always;
        foreach v_needle in array v_needles loop
            v_with := kbfs.entries_with(p_base, v_needle, 4 * v_most);
            v_entries := v_entries || v_with;
            must_scan := v_with is null or cardinality(v_entries) + cardinality(v_unindexed) > v_most;
            exit when must_scan;
        end loop;
        -- No scan checks a shape, so in a snapshot the answer would tell of later changes.
        if must_scan and v_at is null and p_ask ->> 'shape' <> '' then
            v_with := kbfs.entries_with_shape(p_base, p_ask ->> 'shape', 2 * v_most);
            v_entries := array(select distinct unnest(v_always || v_with));
            must_scan := v_with is null or cardinality(v_entries) + cardinality(v_unindexed) > v_most;
        end if;
    end if;
    if must_scan or v_folders <> '{}' and not exists (
        select from unnest(v_folders) as folder, kbfs.children_seen(p_base, v_at, folder)
        offset cardinality(v_entries) + cardinality(v_unindexed)) then
        if v_at is null then
            must_scan := true;
            return next;
            return;
        end if;
        v_entries := '{}';
        v_unindexed := array(
            select n.id from kbfs.nodes n where n.base_id = p_base and v_folders = '{}'
            union all
            select n.id from unnest(v_folders) as folder, kbfs.children_seen(p_base, v_at, folder) n);
    end if;
    return query
        select false, n.id::text, n.parent::text, n.name::text, encode(n.content, 'hex'), n.size
        from (
            select n.* from (
                select e.node from unnest(v_entries) as number, kbfs.live_entry(p_base, number) e
                union select unnest(v_unindexed)) c,
                kbfs.node_seen(p_base, v_at, c.node) n
            where n.live and n.kind = 'document'
              and (v_folders = '{}' or n.parent in (select unnest(v_folders))) offset 0) n,
            kbfs.sift(p_base, n.content, n.size, v_needles, v_ignore_case) s
        where s.passes;
end $$;
