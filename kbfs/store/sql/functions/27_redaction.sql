-- `kbfs base scan` and `kbfs redact`, by the inventory.
--
-- The store is never told the term, which could reach its logs. The client reads every value, and
-- sends back what is to stand in the place of some, which it names by their hashes.

-- The strings under a key at any depth of some JSON, or with the key '*' all of them.
create or replace function kbfs.strings_at(p_json jsonb, p_key text) returns setof text
language sql immutable as $$
    select found #>> '{}' from jsonb_path_query(p_json, ('strict $.**'
        || case p_key when '*' then '' else format(' ? (exists (@.%1$s)).%1$s.**', to_json(p_key)) end
        || ' ? (@.type() == "string")')::jsonpath) as found
    where found #>> '{}' !~ '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$'  -- a node's id
$$;

-- What a client names a value by. A content has its hash already.
create or replace function kbfs.key_of(p_kind text, p_value text) returns text
language sql stable as $$
    select case p_kind when 'content' then p_value
                else encode(sha256(convert_to(p_kind || ' ' || p_value, 'UTF8')), 'hex') end
$$;

-- Some JSON with each string of kbfs.strings_at replaced by what p_new has for it.
create or replace function kbfs.rewritten(p_json jsonb, p_key text, p_kind text, p_new jsonb)
returns jsonb language plpgsql stable as $$
begin
    return coalesce(case jsonb_typeof(p_json)
        when 'object' then (
            select jsonb_object_agg(key, kbfs.rewritten(
                value, case key when p_key then '*' else p_key end, p_kind, p_new))
            from jsonb_each(p_json))
        when 'array' then (
            select jsonb_agg(kbfs.rewritten(value, p_key, p_kind, p_new) order by ordinality)
            from jsonb_array_elements(p_json) with ordinality)
        when 'string' then case p_key when '*' then p_new -> kbfs.key_of(p_kind, p_json #>> '{}') end
        end, p_json);
end $$;

-- Whether the caller's token, if there is one, has all the bases of a run.
create or replace function kbfs.has_all_of(p_run text) returns boolean language sql stable as $$
    select not exists (select from kbfs.run_bases
                       where run_id = p_run and not kbfs.token_allows(base_id, 'viewer'))
$$;

-- Each value that a base has in the columns that a scan reads. Bytes are in hex. The label and the
-- memory of a run are null for a token that lacks one of its bases.
create or replace function kbfs.inventory(p_base bigint)
returns table (kind text, note text, subject text, value text, size bigint)
language plpgsql stable set jit = off as $$
declare
    v record;
    v_value text;
    -- kbfs knows some of its commands by their labels, which are no user's words.
    v_own_labels constant text := '^(import( --sync)?|redact|purge|base split|restore|'
        'undo [0-9a-f]{16}|settle \w+|(proposals approve|conflicts resolve|holds confirm) \d+( and \d+ more)?)$';
begin
    perform kbfs.require_read(p_base);
    for v in
        select c.*, t.of_base, coalesce(t.subject, 'null') as subject
        from kbfs.inventory_columns() c join kbfs.inventory_tables() t using (tab)
        where c.kind not in ('derived', 'exempt')
    loop
        v_value := format(case when v.field is not null then 'kbfs.strings_at(to_jsonb(%I), %L)'
                               when v.kind in ('content', 'staged', 'memory') then 'encode(%I, ''hex'')'
                               else '%I::text' end, v.col, v.field);
        return query execute format(
            $query$
            select $2, $3, subject,
                   case when $3 not in ('label', 'conversation') or (select (kbfs.token()).id) is null
                             or kbfs.has_all_of(subject) then value end, b.size
            from (select min(subject) as subject, value
                  from (select (%s)::text collate "default" as subject, %s collate "default" as value
                        from kbfs.%I where %s) stored
                  where value <> '' and ($3 <> 'label' or value !~ $4)
                  group by value, case when $3 in ('label', 'reason', 'conversation') then subject end) v
            left join lateral (
                select size from kbfs.blobs where base_id = $1 and hash = case
                    when $2 in ('content', 'staged') and value ~ '^([0-9a-f]{2})+$'
                    then decode(value, 'hex') end offset 0) b on true
            where $2 not in ('content', 'staged') or b.size is not null
            $query$, v.subject, v_value, v.tab, v.of_base) using p_base, v.kind, v.note, v_own_labels;
    end loop;
end $$;

-- Takes every lock that a rewriting of a base needs, in the order in which others take them, and
-- gives the base. Its runs wait, and none is taken for dead meanwhile.
create or replace function kbfs.lock_whole(p_base bigint) returns kbfs.bases language plpgsql as $$
declare
    v_runs constant text[] := array(
        select r.id from kbfs.run_bases p join kbfs.runs r on r.id = p.run_id
        where p.base_id = p_base and r.state <> 'finished');
begin
    perform kbfs.require_read(p_base), kbfs.require_read_committed();
    perform kbfs.lock_texts(p_base), kbfs.lock_index(p_base, true);
    perform from kbfs.conversations
    where run_id in (select run_id from kbfs.run_bases where base_id = p_base)
    order by run_id for no key update;
    perform from kbfs.runs where id = any(v_runs) order by id for no key update;
    perform from kbfs.run_bases where base_id = p_base and run_id = any(v_runs)
    order by run_id for no key update;
    perform kbfs.lock_to_prune(p_base);
    return (select b from kbfs.bases b where id = p_base);
end $$;

-- Ends these conversations and forgets them. Their journals are held, and their changes proposed.
create or replace function kbfs.end_conversations(p_runs text[]) returns void
language plpgsql as $$
begin
    perform kbfs.break_turn(c), kbfs.end_run(run_id, 'interrupted')
    from kbfs.conversations c where run_id = any(p_runs);
    delete from kbfs.conversations where run_id = any(p_runs);
end $$;

-- Forgets what the server keeps of the requests of those who can see a base. A client sends its parts
-- again. An answer's row stays, so that a repeat is still not made twice.
create or replace function kbfs.forget_requests_about(p_base bigint) returns void language sql as $$
    with holders as (
        select id from kbfs.tokens t where (bases is null or p_base = any(bases)) and (
            num_nonnulls(agent_id, person) = 0 or kbfs.has_role(person, p_base, 'viewer')
            or exists (select from kbfs.links where base_id = p_base and agent_id = t.agent_id))
    ), parts as (delete from kbfs.parts where token in (select id from holders))
    update kbfs.answers set answer = null where token in (select id from holders) and answer is not null
$$;

-- Deletes all that a base keeps and no longer needs: what dead runs had staged, the content that
-- nothing refers to, and the answers to requests. With p_reindexes, the index starts again.
create or replace function kbfs.clear_traces(p_base bigint, p_reindexes boolean) returns void
language plpgsql as $$
begin
    delete from kbfs.staged s using kbfs.runs r
    where s.base_id = p_base and r.id = s.run_id and r.state <> 'running';
    perform kbfs.sweep(p_base, 0, coalesce(jsonb_agg(hash), '[]')) from kbfs.unneeded(p_base);
    perform kbfs.forget_requests_about(p_base);
    delete from kbfs.indexes where base_id = p_base and p_reindexes;
    if found then
        perform kbfs.start_index(p_base);
    end if;
end $$;

-- Puts new values in the place of old ones, in every column of the inventory that has their kind.
create or replace function kbfs.rewrite(p_base bigint, p_kind text, p_new jsonb) returns void
language plpgsql set jit = off as $$
declare
    v record;
begin
    for v in
        select c.*, t.of_base || case tab when 'runs' then ' and kbfs.has_all_of(id)' else '' end
            -- A run has the roles of its person, so the name must stay while they are a member.
            || case col when 'person' then ' and person not in (select person from kbfs.members)' else '' end
            as own
        from kbfs.inventory_columns() c join kbfs.inventory_tables() t using (tab)
        where c.kind = p_kind and p_new <> '{}'
    loop
        execute format('update kbfs.%1$I set %2$I = ' || case
            when v.field is not null then
                '(jsonb_populate_record(null::kbfs.%1$I, jsonb_build_object(
                     %2$L, kbfs.rewritten(to_jsonb(%2$I), %3$L, $2, $3)))).%2$I
                 where exists (select from kbfs.strings_at(to_jsonb(%2$I), %3$L) s
                               where $3 ? kbfs.key_of($2, s))'
            when p_kind = 'content' then
                'decode($3 ->> encode(%2$I, ''hex''), ''hex'') where $3 ? encode(%2$I, ''hex'')'
            else '$3 ->> kbfs.key_of($2, %2$I) where $3 ? kbfs.key_of($2, %2$I)'
            end || ' and %4$s', v.tab, v.col, v.field, v.own) using p_base, p_kind, p_new;
    end loop;
end $$;

-- Makes each new content of its staged chunks, and gives its hash by the old one's. One that `goes_on`
-- is the one before it with these chunks at its end, so that appends stay as small as they were.
create or replace function kbfs.put_redacted(p_base bigint, p_contents jsonb) returns jsonb
language plpgsql as $$
declare
    v record;
    v_hash bytea;
    v_tail bytea;
    v_pairs text[] := '{}';
begin
    for v in
        select c.old, c.goes_on, array(select decode(unnest(c.chunks), 'hex')) as chunks
        from jsonb_to_recordset(p_contents) as c(old text, goes_on boolean, chunks text[])
    loop
        if not exists (select from kbfs.blobs where base_id = p_base and hash = v.chunks[1]) then
            raise 'The redacted text was not staged; redact again.' using errcode = 'KB005';
        end if;
        v_tail := case cardinality(v.chunks) when 1 then v.chunks[1]
                       else kbfs.put_list(p_base, v.chunks) end;
        v_hash := case when v.goes_on then kbfs.extend(p_base, v_hash, v_tail) else v_tail end;
        v_pairs := v_pairs || array[v.old, encode(v_hash, 'hex')];
    end loop;
    return jsonb_object(v_pairs);
end $$;

-- Gives each of these live nodes a row of history, as it stands. That is how runs, copies and readers
-- of the feed learn of a redaction, and why a save that was made from the old text is stale.
create or replace function kbfs.announce(
    p_base kbfs.bases, p_run kbfs.runs, p_written uuid[], p_renamed uuid[]) returns void
language plpgsql as $$
declare
    v_revision constant bigint := p_base.revision + 1;
    v_at constant timestamptz := clock_timestamp();
begin
    with changed as (
        select n.*, c.wrote, c.moved from (
            select id, bool_or(wrote) as wrote, bool_or(not wrote) as moved
            from (select unnest(p_written), true union all select unnest(p_renamed), false) u(id, wrote)
            group by id) c, kbfs.node(p_base.id, c.id) n
    ), recorded as (
        insert into kbfs.history (base_id, revision, node, at, run_id, action, wrote, parent, name, kind,
                                  version, size, content, mode, mtime, old_parent, old_name, old_placed)
        select base_id, v_revision, id, v_at, p_run.id, 'change', wrote, parent, name, kind,
               version + wrote::integer, size, content, mode, mtime, case when moved then parent end,
               case when moved then name end, case when moved then placed end
        from changed)
    update kbfs.nodes n
    set revision = v_revision, version = n.version + wrote::integer, maker = null,
        written = case when wrote then v_revision else n.written end,
        written_by = case when wrote then p_run.id else n.written_by end,
        placed = case when moved then v_revision else n.placed end,
        placed_by = case when moved then p_run.id else n.placed_by end
    from changed c where (n.base_id, n.id) = (p_base.id, c.id);
    if found then
        update kbfs.bases set revision = v_revision where id = p_base.id;
        perform kbfs.add_revision_event(p_base.id, v_revision, p_run);
    end if;
end $$;

-- Carries out a Redaction of store/messages.py, whole or not at all.
create or replace function kbfs.redact(p_base bigint, p_run text, p_plan jsonb) returns void
language plpgsql set jit = off as $$
declare
    v_base constant kbfs.bases := kbfs.lock_whole(p_base);
    v_run kbfs.runs := kbfs.require_run(p_run);
    v_contents constant jsonb := kbfs.put_redacted(p_base, p_plan -> 'contents');
    v_values constant jsonb := p_plan -> 'values';
    v_withheld constant bytea[] := array(
        select decode(jsonb_array_elements_text(p_plan -> 'withheld'), 'hex'));
    v_written uuid[];
    v_renamed uuid[];
    v_kind text;
begin
    perform kbfs.require_write(v_run, p_base);
    perform kbfs.end_conversations(array(
        select run_id from kbfs.run_bases
        where base_id = p_base and p_plan -> 'conversations' ? run_id and kbfs.has_all_of(run_id)));
    select array_agg(id) filter (where v_contents ? encode(content, 'hex')),
           array_agg(id) filter (where v_values ? kbfs.key_of('name', name))
    into v_written, v_renamed from kbfs.nodes where base_id = p_base and live;
    -- A file's hash is no blob's if the base got the same bytes by appends.
    update kbfs.tracked t set content = h.content from kbfs.history h
    where t.base_id = p_base and (h.base_id, h.node, h.version) = (p_base, t.node, t.version)
      and h.wrote and v_contents ? encode(h.content, 'hex')
      and not exists (select from kbfs.blobs where base_id = p_base and hash = t.content);
    update kbfs.tracked set is_redacted = true
    where base_id = p_base
      and (v_contents ? encode(content, 'hex') or v_values ? kbfs.key_of('path', path));
    delete from kbfs.staged where base_id = p_base and run_id <> p_run and hash in (
        select decode(jsonb_array_elements_text(p_plan -> 'unstaged'), 'hex')
        union select p.hash from jsonb_object_keys(v_contents) as old,
                                 kbfs.pieces(p_base, decode(old, 'hex')) p);

    perform kbfs.renew_snapshots(p_base, array(
        select distinct node from kbfs.history
        where base_id = p_base and (v_contents ? encode(content, 'hex') or content = any(v_withheld)
                                    or v_values ? kbfs.key_of('name', name))))
    where kbfs.has_snapshot(p_base, 0, null);
    perform kbfs.rewrite(p_base, 'content', v_contents);
    foreach v_kind in array array['name', 'path', 'text'] loop
        perform kbfs.rewrite(p_base, v_kind, v_values);
    end loop;
    with new as (
        select b.hash, b.size from kbfs.blobs b
        where base_id = p_base and hash in (select decode(value, 'hex') from jsonb_each_text(v_contents))
    ), in_history as (
        update kbfs.history h set size = new.size from new
        where h.base_id = p_base and h.content = new.hash and h.size <> new.size
    ), in_journal as (
        update kbfs.journal j set entry = entry || jsonb_build_object('size', new.size) from new
        where j.base_id = p_base and entry ->> 'content' = encode(new.hash, 'hex'))
    update kbfs.nodes n set size = new.size from new
    where n.base_id = p_base and n.content = new.hash and n.size <> new.size;
    update kbfs.bases set size = (select sum(size) from kbfs.nodes where base_id = p_base and live)
    where id = p_base;

    insert into kbfs.texts (base_id, revision, is_markup, content, parts, cause)
    select p_base, v_base.revision, false, hash, '[]', 'redacted' from kbfs.blobs
    where base_id = p_base and hash = any(v_withheld)
    on conflict (base_id, content) do update set size = null, text = null, parts = '[]', cause = 'redacted';
    insert into kbfs.textless select p_base, id from kbfs.nodes
    where base_id = p_base and live and content = any(v_withheld) on conflict do nothing;

    v_run := kbfs.require_run(p_run);  -- its author may have had the term
    perform kbfs.announce(v_base, v_run, v_written, v_renamed);
    perform kbfs.clear_traces(p_base, (p_plan -> 'reindexes')::boolean);
    perform kbfs.add_event('base.redacted', v_run.author, p_base, jsonb_build_object('run', p_run));
end $$;

-- Whether a redaction has changed a document's text since a revision.
create or replace function kbfs_api.is_redacted_since(p_base bigint, p_node uuid, p_revision bigint)
returns boolean language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return exists (
        select from kbfs.history h
        where base_id = p_base and node = p_node and revision > p_revision and wrote
          and (select mode = 'command' and label = 'redact' from kbfs.runs where id = h.run_id));
end $$;
