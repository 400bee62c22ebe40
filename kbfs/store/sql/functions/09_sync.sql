-- The state of `import --sync`: what the last sync found at each path of its folder. It changes in
-- the same commits as the documents.

create or replace function kbfs.put_tracked(p_base bigint, p_tracked jsonb) returns void
language plpgsql as $$
begin
    delete from kbfs.tracked where ctid = any(array(
        select t.ctid from jsonb_array_elements_text(p_tracked -> 'drop') as dropped,
            lateral (select ctid from kbfs.tracked
                     where base_id = p_base and node = dropped::uuid offset 0) t));
    insert into kbfs.tracked (base_id, node, version, mode, is_gone, kind, path, content, is_redacted)
    select p_base, node, version, mode, is_gone, kind, path, decode(content, 'hex'), is_redacted is true
    from jsonb_to_recordset(p_tracked -> 'put') as t(
        node uuid, version integer, mode integer, is_gone boolean, kind text, path text, content text,
        is_redacted boolean)
    on conflict (base_id, node) do update set (version, mode, is_gone, kind, path, content, is_redacted) = (
        excluded.version, excluded.mode, excluded.is_gone, excluded.kind, excluded.path,
        excluded.content, excluded.is_redacted);
    update kbfs.bases set synced_export = least((p_tracked -> 'export')::bigint, revision)
    where id = p_base and p_tracked ? 'export';
end $$;

create or replace function kbfs_api.synced_export(p_base bigint) returns bigint
language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return (select b.synced_export from kbfs.bases b where b.id = p_base);
end $$;

create or replace function kbfs_api.tracked(p_base bigint)
returns table (path text, node text, kind text, version integer, content text, mode integer,
               is_gone boolean, is_redacted boolean)
language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return query select t.path, t.node::text, t.kind::text, t.version, encode(t.content, 'hex'),
                        t.mode, t.is_gone, t.is_redacted
                 from kbfs.tracked t where t.base_id = p_base;
end $$;

-- The trashed nodes whose names are keys of p_names. Those that an import or sync wrote are synced.
create or replace function kbfs_api.trash_named(p_base bigint, p_names jsonb)
returns table (path text, is_synced boolean, node kbfs.node_fields) language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return query
        select kbfs.path_of(p_base, n.id) collate "default",
               exists (select from kbfs.history h
                       where h.base_id = p_base and h.node = n.id
                         and (select r.mode = 'command' and r.label in ('import', 'import --sync')
                              from kbfs.runs r where r.id = h.run_id) offset 0),
               kbfs.fields(n, n.id)
        from kbfs.nodes n where n.base_id = p_base and n.live is null and p_names ? n.name;
end $$;

-- For a purged document, this keeps only a hash of its file's hash, under an impossible path. That is
-- enough for a sync to know that it must not store the file again.
create or replace function kbfs.purge_tracked(p_base bigint, p_nodes uuid[]) returns void
language sql as $$
    update kbfs.tracked
    set path = '/' || node, content = sha256(content), is_gone = true, version = 0, mode = 0
    where base_id = p_base and node = any(p_nodes)
$$;

-- Whether a run is a sync whose conflicts and holds the caller may withdraw. The owner may withdraw
-- any, and an agent only its own.
create or replace function kbfs.is_own_sync(p_run text) returns boolean
language plpgsql stable as $$
declare
    v_caller constant bigint := kbfs.caller();
begin
    return exists (select from kbfs.runs
                   where id = p_run and mode = 'command' and label = 'import --sync'
                     and (v_caller is null or agent_id = v_caller));
end $$;

-- The open conflicts in which a sync's write or deletion was refused.
create or replace function kbfs_api.refused_in_sync(p_base bigint)
returns table (conflict bigint, node text) language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return query select c.id, c.node::text from kbfs.conflicts c
                 where c.base_id = p_base and c.state = 'open' and c.kind <> 'stale-rename'
                   and kbfs.is_own_sync(c.run_id);
end $$;

-- Withdraws the conflicts and held deletions that earlier syncs left for these nodes, because the
-- synced folder has changed again.
create or replace function kbfs.withdraw(p_base bigint, p_run text, p_nodes jsonb) returns void
language plpgsql as $$
declare
    v_nodes constant uuid[] := array(select jsonb_array_elements_text(p_nodes)::uuid);
    v_hold kbfs.holds;
    v_left record;
begin
    update kbfs.conflicts set state = 'resolved', resolved_by = p_run, closed_at = now()
    where base_id = p_base and run_id <> p_run and id = any(array(
        select conflict from kbfs_api.refused_in_sync(p_base)
        where node::uuid in (select unnest(v_nodes))));
    for v_hold in
        select * from kbfs.holds
        where base_id = p_base and state = 'open' and run_id <> p_run and kbfs.is_own_sync(run_id)
    loop
        delete from kbfs.journal
        where base_id = p_base and run_id = v_hold.run_id and node = any(v_nodes);
        select count(*) filter (where entry ->> 'kind' <> 'folder') as deletions, count(*) as entries
        into v_left from kbfs.journal where base_id = p_base and run_id = v_hold.run_id;
        if v_left.entries > 0 then
            update kbfs.holds set deletions = v_left.deletions, entries = v_left.entries
            where base_id = p_base and id = v_hold.id;
        else
            update kbfs.holds set state = 'superseded', decided_by = p_run, closed_at = now()
            where base_id = p_base and id = v_hold.id;
        end if;
    end loop;
end $$;
