-- The text of PDFs, Office files and HTML. kbfs/extraction reads them, and only the owner may store
-- the result.
--
-- A text belongs to a content, and not to a name, so a copy, a move or a restore has it at once. It
-- is a blob like any other, and lasts as long as its content. A search looks at kbfs.searched.
--
-- The documents that lack their text are found as the index finds its work: kbfs.textless has those
-- up to a revision, and the history has the rest.

-- What a content's first bytes say that it is: 'pdf', 'zip', 'ole', 'html', or null for all else.
create or replace function kbfs.container(p_base bigint, p_content bytea) returns text
language plpgsql stable as $$
declare
    v_head constant bytea := (
        select substring(data for 1024) from kbfs.blobs where base_id = p_base and hash = case
            when octet_length(p_content) = 32 then p_content
            else (select hash from kbfs.pieces(p_base, p_content) where n = 1) end);
    v_text text collate "C";
begin
    if substring(v_head for 4) = decode('504b0304', 'hex') then
        return 'zip';
    elsif substring(v_head for 8) = decode('d0cf11e0a1b11ae1', 'hex') then
        return 'ole';
    end if;
    v_text := encode(v_head, 'escape');
    return case
        when v_text ~ E'^(\\\\357\\\\273\\\\277)?\\s*%PDF-\\d[.]\\d *[\r\n%]' then 'pdf'
        -- Readers accept a later header, but a text may quote one too, and then has no comment of
        -- bytes that are not ASCII.
        when strpos(v_text, '%PDF-') > 0 and v_text ~ E'%PDF-\\d[.]\\d\\s*% ?(\\\\[23]\\d\\d){4}'
             and not (kbfs.decoded(substring(v_head for position('%PDF-' in v_head) + 24), null)).is_utf8
            then 'pdf'
        when v_text ~* E'^(\\\\357\\\\273\\\\277)?(\\s|<[?]xml[^>]*>|<!--([^-]|-[^-])*-->)*'
                        '<(!doctype\\s+html|html|head|body)[\\s>]' then 'html' end;
end $$;

create or replace function kbfs.text_of(p_base bigint, p_content bytea) returns setof kbfs.texts
language sql stable as $$
    select * from kbfs.texts where base_id = p_base and content = p_content offset 0
$$;

-- What a search reads of a content: its text if it has one, or else itself.
create or replace function kbfs.searched(p_base bigint, p_content bytea, p_size bigint)
returns table (content bytea, size bigint, is_markup boolean) language sql stable as $$
    select coalesce(t.text, p_content), coalesce(t.size, p_size), t.is_markup is true
    from (select) one left join kbfs.text_of(p_base, p_content) t on t.text is not null
$$;

-- Those of these nodes that are live documents, should have a text, and have none. The cause is null
-- if nobody has tried yet. The cause 'other' is for an archive that turned out to be no document.
create or replace function kbfs.lacking_text(p_base bigint, p_nodes uuid[])
returns table (id uuid, parent uuid, name text, content bytea, size bigint, cause text)
language sql stable as $$
    select id, parent, name, content, size, cause from (
        select n.id, n.parent, n.name::text, n.content, n.size, t.cause, t.content is null as is_new
        from unnest(p_nodes) as wanted cross join kbfs.node(p_base, wanted) n
        left join kbfs.text_of(p_base, n.content) t on true
        where n.live and n.kind = 'document' offset 0) d
    where case when is_new then kbfs.container(p_base, content) is not null else cause <> 'other' end
$$;

-- The documents that have changed since the cursor. gc keeps each node's last row of history.
create or replace function kbfs.past_text_cursor(p_base bigint) returns uuid[]
language sql stable as $$
    select array(select distinct node from kbfs.history
                 where base_id = p_base and kind = 'document' and revision > coalesce(
                     (select revision from kbfs.text_cursors where base_id = p_base), 0))
$$;

-- Takes the lock under which texts are stored, and the cursor moves. It comes before the index's.
create or replace function kbfs.lock_texts(p_base bigint) returns void language sql as $$
    insert into kbfs.text_cursors as c (base_id) select id from kbfs.bases where id = p_base
    on conflict (base_id) do update set revision = c.revision
$$;

-- Moves the cursor to the base's revision, unless somebody else has the lock. The index's upkeep
-- calls this too, so a search of a large base has little history to go through.
create or replace function kbfs.note_textless(p_base bigint) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    v_upto constant bigint := (select revision from kbfs.bases where id = p_base);
    v_nodes uuid[];
begin
    perform from kbfs.text_cursors where base_id = p_base and revision < v_upto
    for no key update skip locked;
    if found then
        v_nodes := kbfs.past_text_cursor(p_base);
        delete from kbfs.textless where base_id = p_base and node = any(v_nodes);
        insert into kbfs.textless select p_base, id from kbfs.lacking_text(p_base, v_nodes);
        update kbfs.text_cursors set revision = v_upto where base_id = p_base;
    end if;
end $$;

create or replace function kbfs.unread(p_base bigint)
returns table (id uuid, parent uuid, name text, content bytea, size bigint, cause text)
language sql stable as $$
    select * from kbfs.lacking_text(p_base, array(
        select node from kbfs.textless where base_id = p_base
        union select unnest(kbfs.past_text_cursor(p_base))))
$$;

create or replace function kbfs_api.unread(p_base bigint)
returns table (id text, parent text, name text, cause text) language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return query
        select u.id::text, u.parent::text, u.name, u.cause from kbfs.unread(p_base) u
        where v_at is null or (select revision <= v_at from kbfs.node(p_base, u.id));
    return query
        select n.id::text, n.parent::text, n.name::text, t.cause
        from kbfs.changed_since(p_base, v_at) n left join kbfs.text_of(p_base, n.content) t on true
        where v_at is not null and n.live and n.kind = 'document' and case
            when t.content is null then kbfs.container(p_base, n.content) is not null
            else t.cause <> 'other' end;
end $$;

-- What has come of reading these contents. With p_waiting_too, one that has yet to be read has a row
-- with its container.
create or replace function kbfs_api.texts(p_base bigint, p_hashes jsonb, p_waiting_too boolean)
returns table (content text, hash text, size bigint, is_markup boolean, parts jsonb, cause text,
               container text)
language plpgsql stable as $$
declare
    v_at bigint;
    v_later bytea[];
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    v_later := kbfs.later_among(p_base, v_at, p_hashes);
    return query
        select * from (
            select wanted, encode(t.text, 'hex') as text, t.size, t.is_markup is true, t.parts, t.cause,
                   case when p_waiting_too and t.text is null
                        then kbfs.container(p_base, decode(wanted, 'hex')) end as container
            from jsonb_array_elements_text(p_hashes) as wanted
            left join kbfs.text_of(p_base, decode(wanted, 'hex')) t on true
            where decode(wanted, 'hex') <> all(v_later) offset 0) r
        where r.cause is distinct from 'other' and coalesce(r.text, r.cause, r.container) is not null;
end $$;

-- The contents that wait to be read, the smallest first, each with a document that has it.
create or replace function kbfs.texts_due(p_base bigint, p_limit integer)
returns table (node text, hash text, size bigint, container text)
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    v_snapshots constant bigint[] := array(
        select id from kbfs.snapshots where base_id = p_base and not has_texts);
begin
    if kbfs.past_text_cursor(p_base) <> '{}' then
        perform kbfs.lock_texts(p_base);
        perform kbfs.note_textless(p_base);
    end if;
    return query
        select d.id::text, encode(d.content, 'hex'), d.size, kbfs.container(p_base, d.content) from (
            select distinct on (u.size, u.content) u.* from (
                select x.id, x.content, x.size from kbfs.unread(p_base) x where x.cause is null
                union all
                select * from kbfs.unread_in_snapshots(p_base)) u
            order by u.size, u.content limit p_limit) d;
    if not found and p_limit > 0 then
        update kbfs.snapshots set has_texts = true where id = any(v_snapshots);
    end if;
end $$;

-- Stores what came of reading a content that p_node has or had. It stores nothing if that document
-- was erased meanwhile. In the same transaction, the index queues each document with that content,
-- so it never answers otherwise than a scan.
create or replace function kbfs.keep_text(
    p_base bigint, p_node uuid, p_content text, p_result jsonb, p_data bytea)
returns void language plpgsql set enable_seqscan = off set jit = off as $$
declare
    v_content constant bytea := decode(p_content, 'hex');
    v_cause constant text := p_result ->> 'cause';
    v_has_index boolean;
    v_revision bigint;
    v_nodes uuid[];
    v_chunks bytea[];
    v_text bytea;
begin
    perform kbfs.require_read_committed();
    perform kbfs.lock_texts(p_base);
    v_has_index := v_cause is null and kbfs.lock_index(p_base, true);
    perform kbfs.note_textless(p_base);
    v_nodes := array(select n.id from kbfs.textless t, kbfs.node(p_base, t.node) n
                     where t.base_id = p_base and n.live and n.content = v_content);
    v_revision := kbfs.lock_to_prune(p_base);  -- so that gc and purge come before or after
    if exists (select from kbfs.text_of(p_base, v_content)) or not exists (
        select from kbfs.history where base_id = p_base and node = p_node and content = v_content
        union all
        select from kbfs.proposed where base_id = p_base and node = p_node and content = v_content)
    then
        return;
    end if;
    if v_cause is null then
        v_chunks := array(select kbfs.put_chunk(p_base, substring(p_data from at for 262144))
                          from generate_series(1, greatest(length(p_data), 1), 262144) as at);
        v_text := case when cardinality(v_chunks) = 1 then v_chunks[1]
                       else kbfs.put_list(p_base, v_chunks) end;
        -- A text is as old as its content.
        update kbfs.blobs b set stored_after = source.stored_after from kbfs.blobs source
        where (source.base_id, source.hash) = (p_base, v_content)
          and b.base_id = p_base and b.hash = any(v_chunks || v_text)
          and b.stored_after > coalesce(source.stored_after, -1);
    end if;
    insert into kbfs.texts (base_id, revision, size, is_markup, content, text, parts, cause)
    values (p_base, v_revision, case when v_cause is null then length(p_data) end,
            (p_result -> 'is_markup')::boolean, v_content, v_text, p_result -> 'parts', v_cause);
    if v_cause is null or v_cause = 'other' then
        delete from kbfs.textless where base_id = p_base and node = any(v_nodes);
    end if;
    if v_has_index then
        update kbfs.index_entries set retired = v_revision where base_id = p_base and number = any(array(
            select e.number from unnest(v_nodes) as id, kbfs.entries(p_base, id) e
            where e.retired is null));
        insert into kbfs.index_queue select p_base, unnest(v_nodes), length(p_data)
        on conflict (base_id, node) do update set size = excluded.size;
    end if;
end $$;

-- Lets the contents that could not be read be tried again. Their documents are still in
-- kbfs.textless, and the index has nothing of a text of theirs.
create or replace function kbfs.forget_causes(p_base bigint) returns void language sql as $$
    delete from kbfs.texts where base_id = p_base and cause not in ('other', 'redacted')
$$;

-- The bases that have a content waiting. It moves their cursors, so that the next look costs nothing
-- where nothing has changed.
create or replace function kbfs.due_for_extraction() returns setof bigint
language plpgsql set jit = off as $$
declare
    v_base bigint;
begin
    set local synchronous_commit = off;  -- what a crash loses is found again
    for v_base in
        select b.id from kbfs.bases b left join kbfs.text_cursors c on c.base_id = b.id
        where b.revision > coalesce(c.revision, 0) order by b.id for key share of b skip locked
    loop
        insert into kbfs.text_cursors (base_id) select v_base
        where not exists (select from kbfs.text_cursors where base_id = v_base) on conflict do nothing;
        perform kbfs.note_textless(v_base);
    end loop;
    return query
        select distinct t.base_id from kbfs.textless t, kbfs.node(t.base_id, t.node) n
        where n.live and not exists (select from kbfs.text_of(t.base_id, n.content))
        union select base_id from kbfs.snapshots where not has_texts;
end $$;
