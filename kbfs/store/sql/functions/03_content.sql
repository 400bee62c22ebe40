-- The bytes of documents, as immutable blobs that are named by their hashes.
--
-- A blob is a chunk of at most 256 KiB, or a list of other blobs. A chunk's hash has 32 bytes and a
-- list's has 33. The server computes every hash, so a client cannot forge one.

create or replace function kbfs.put_chunk(p_base bigint, p_data bytea) returns bytea language plpgsql as $$
declare
    v_hash bytea := sha256(p_data);
begin
    insert into kbfs.blobs (base_id, hash, size, data, stored_after)
    values (p_base, v_hash, length(p_data), p_data, (select revision from kbfs.bases where id = p_base))
    on conflict do nothing;
    return v_hash;
end $$;

create or replace function kbfs.list_hash(p_parts bytea[]) returns bytea language sql immutable as $$
    select '\x01'::bytea || sha256(string_agg(part, ''::bytea order by n))
    from unnest(p_parts) with ordinality as p(part, n)
$$;

create or replace function kbfs.put_list(p_base bigint, p_parts bytea[]) returns bytea language plpgsql as $$
declare
    v_hash bytea := kbfs.list_hash(p_parts);
    v_sum record;
begin
    select count(*) as parts, sum(b.size) as size, max(b.depth) + 1 as depth into v_sum
    from unnest(p_parts) as part,
         lateral (select size, depth from kbfs.blobs
                  where base_id = p_base and hash = part and size > 0 offset 0) b;
    if v_sum.parts <> cardinality(p_parts) then
        raise 'A list names content that the base does not have.';
    end if;
    insert into kbfs.blobs (base_id, hash, size, depth, parts, stored_after)
    values (p_base, v_hash, v_sum.size, v_sum.depth, p_parts,
            (select revision from kbfs.bases where id = p_base))
    on conflict do nothing;
    return v_hash;
end $$;

-- Cuts p_data into chunks, by the offsets and lengths in p_blobs. The chunks travel as one value
-- because asyncpg needs an extra query to send an array of bytea.
create or replace function kbfs.chunks_in(p_blobs jsonb, p_data bytea) returns table (chunk bytea)
language sql immutable as $$
    select substring(p_data from (span -> 0)::integer + 1 for (span -> 1)::integer)
    from jsonb_array_elements(p_blobs -> 'chunks') as span offset 0
$$;

create or replace function kbfs.put_blobs(p_base bigint, p_blobs jsonb, p_data bytea) returns void
language plpgsql as $$
declare
    v_item jsonb;
    v_parts bytea[];
begin
    insert into kbfs.blobs (base_id, hash, size, data, stored_after)
    select p_base, sha256(chunk), length(chunk), chunk, (select revision from kbfs.bases where id = p_base)
    from kbfs.chunks_in(p_blobs, p_data)
    on conflict do nothing;
    if not p_blobs ? 'lists' then
        return;
    end if;
    for v_item in select jsonb_array_elements(p_blobs -> 'lists') loop
        v_parts := array(select decode(jsonb_array_elements_text(v_item), 'hex'));
        -- Only kbfs.extend nests lists, and it bounds their depth.
        if exists (select from unnest(v_parts) as part where length(part) <> 32) then
            raise 'A list may name only chunks.';
        end if;
        perform kbfs.put_list(p_base, v_parts);
    end loop;
end $$;

-- The chunks of some content, in order.
create or replace function kbfs.pieces(p_base bigint, p_content bytea)
returns table (n bigint, hash bytea, size bigint) language sql stable as $$
    with recursive walk as (
        select b.hash, b.size, b.parts, array[]::bigint[] as position
        from kbfs.blobs b where b.base_id = p_base and b.hash = p_content
        union all
        select b.hash, b.size, b.parts, w.position || p.n
        from walk w, unnest(w.parts) with ordinality as p(part, n),
             lateral (select hash, size, parts from kbfs.blobs
                      where base_id = p_base and hash = p.part offset 0) b
    )
    select row_number() over (order by position), hash, size from walk where parts is null
$$;

create or replace function kbfs.bytes(p_base bigint, p_content bytea) returns bytea language sql stable as $$
    select string_agg(b.data, ''::bytea order by p.n) from kbfs.pieces(p_base, p_content) p,
        lateral (select data from kbfs.blobs where base_id = p_base and hash = p.hash offset 0) b
$$;

-- The same bytes as kbfs.bytes, but quicker for content of one chunk.
create or replace function kbfs.whole(p_base bigint, p_content bytea) returns table (data bytea)
language sql stable as $$
    select coalesce(data, kbfs.bytes(p_base, p_content)) from kbfs.blobs
    where base_id = p_base and hash = p_content offset 0
$$;

-- Whether p_start is a prefix of p_content. It compares only one chunk, and so may wrongly say no.
create or replace function kbfs.begins_with(p_base bigint, p_content bytea, p_start bytea) returns boolean
language plpgsql stable as $$
begin
    return p_content = p_start or exists (
        select from kbfs.blobs head, kbfs.blobs start
        where (start.base_id, start.hash) = (p_base, p_start) and head.base_id = p_base
          and head.hash = (select hash from kbfs.pieces(p_base, p_content) where n = 1)
          and substring(head.data for start.size::integer) = start.data);
end $$;

-- Stores p_head followed by p_tail as a list of the two, so an append costs only its own size. At a
-- depth of 64 it flattens the list and joins its small last chunks, so that reading stays cheap.
create or replace function kbfs.extend(p_base bigint, p_head bytea, p_tail bytea) returns bytea
language plpgsql as $$
declare
    v_piece record;
    v_kept bytea[] := '{}';
    v_joined bytea := '';
    v_count integer := 0;
    v_empty constant bytea := sha256('');
begin
    if p_head = v_empty then
        return p_tail;
    elsif p_tail = v_empty then
        return p_head;
    end if;
    if (select max(depth) from kbfs.blobs where base_id = p_base and hash in (p_head, p_tail)) < 64
    then
        return kbfs.put_list(p_base, array[p_head, p_tail]);
    end if;
    for v_piece in
        select 1 as half, * from kbfs.pieces(p_base, p_head)
        union all select 2, * from kbfs.pieces(p_base, p_tail)
        order by half desc, n desc
    loop
        v_count := v_count + 1;
        if v_kept = '{}' and length(v_joined) + v_piece.size <= 262144
           and (v_count <= 64 or v_piece.size <= length(v_joined)) then
            select data || v_joined into v_joined
            from kbfs.blobs where base_id = p_base and hash = v_piece.hash;
        else
            v_kept := v_piece.hash || v_kept;
        end if;
    end loop;
    v_kept := v_kept || kbfs.put_chunk(p_base, v_joined);
    return case when cardinality(v_kept) = 1 then v_kept[1] else kbfs.put_list(p_base, v_kept) end;
end $$;

-- Stores the first chunks of a large document ahead of its commit, and protects them from gc.
create or replace function kbfs_api.stage(p_run text, p_base bigint, p_blobs jsonb, p_data bytea) returns void
language plpgsql as $$
declare
    v_run constant kbfs.runs := kbfs.require_run(p_run);
    v_part kbfs.run_bases;
begin
    perform kbfs.require_write(v_run, p_base);
    select * into v_part from kbfs.run_bases
    where base_id = p_base and run_id = p_run for no key update;
    perform kbfs.start_charging(p_base);
    -- Two writers of the same chunks in another order would deadlock without the base's lock.
    perform from kbfs.bases where id = p_base for no key update;
    insert into kbfs.staged (base_id, run_id, hash)
    select p_base, p_run, kbfs.put_chunk(p_base, chunk) from kbfs.chunks_in(p_blobs, p_data)
    on conflict do nothing;
    perform kbfs.charge(v_run, v_part, jsonb_build_object('blobs', p_blobs));
    update kbfs.run_bases set grown = grown + kbfs.grown() where base_id = p_base and run_id = p_run;
end $$;

create or replace function kbfs_api.pieces(p_base bigint, p_content text)
returns table (hash text, size bigint) language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    if v_at is not null and kbfs.later_blobs(p_base, v_at, array[decode(p_content, 'hex')]) <> '{}' then
        return;
    end if;
    return query select encode(p.hash, 'hex'), p.size
                 from kbfs.pieces(p_base, decode(p_content, 'hex')) p order by p.n;
end $$;

-- The lists among some contents, and all the lists below them. Versions that were made by appending
-- share most of theirs, and each is given once.
create or replace function kbfs_api.lists(p_base bigint, p_hashes jsonb)
returns table (hash text, parts text[]) language plpgsql stable as $$
declare
    v_at bigint;
    v_later bytea[];
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    v_later := kbfs.later_among(p_base, v_at, p_hashes);
    return query
        with recursive wanted as (
            select list from jsonb_array_elements_text(p_hashes) as hex, decode(hex, 'hex') as list
            where list <> all(v_later)
            union
            select b.part from wanted w, lateral (
                select unnest(x.parts) as part from kbfs.blobs x
                where x.base_id = p_base and x.hash = w.list offset 0) b
            where length(b.part) > 32
        )
        select encode(w.list, 'hex'), array(select encode(unnest(b.parts), 'hex'))
        from wanted w, lateral (select x.parts from kbfs.blobs x where x.base_id = p_base
                                  and x.hash = w.list and x.parts is not null offset 0) b;
end $$;

create or replace function kbfs_api.sizes(p_base bigint, p_hashes jsonb)
returns table (hash text, size bigint) language plpgsql stable as $$
declare
    v_at bigint;
    v_later bytea[];
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    v_later := kbfs.later_among(p_base, v_at, p_hashes);
    return query
        select encode(b.hash, 'hex'), b.size from jsonb_array_elements_text(p_hashes) as wanted,
            lateral (select x.hash, x.size from kbfs.blobs x
                     where x.base_id = p_base and x.hash = decode(wanted, 'hex') offset 0) b
        where b.hash <> all(v_later);
end $$;

-- The bytes of some chunks. p_hashes is their hashes, concatenated.
-- It stops after 16 MiB, which bounds the memory of a server that passes the answer on.
create or replace function kbfs_api.chunks(p_base bigint, p_hashes bytea) returns setof bytea
language plpgsql stable as $$
declare
    v_at bigint;
    v_later bytea[] := '{}';
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    if v_at is not null then
        v_later := kbfs.later_blobs(p_base, v_at, array(
            select substring(p_hashes from generate_series(1, length(p_hashes), 32) for 32)));
    end if;
    return query
        select data from (
            select b.data, sum(b.size) over (rows unbounded preceding) - b.size as before
            from generate_series(1, length(p_hashes), 32) as start,
                lateral (select data, size from kbfs.blobs where base_id = p_base
                           and hash = substring(p_hashes from start for 32)
                           and hash <> all(v_later) offset 0) b) counted
        where before < 16777216;
end $$;
