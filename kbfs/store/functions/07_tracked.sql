-- The state of `import --sync`. It changes in the same commits as the documents.

create or replace function kbfs.put_tracked(p_base bigint, p_tracked jsonb) returns void
language plpgsql as $$
begin
    delete from kbfs.tracked where ctid = any(array(
        select t.ctid from jsonb_array_elements_text(p_tracked -> 'drop') as dropped,
            lateral (select ctid from kbfs.tracked
                     where base_id = p_base and node = dropped::uuid offset 0) t));
    insert into kbfs.tracked (base_id, node, version, mode, is_gone, kind, path, content)
    select p_base, node, version, mode, is_gone, kind, path, decode(content, 'hex')
    from jsonb_to_recordset(p_tracked -> 'put') as t(
        node uuid, version integer, mode integer, is_gone boolean, kind text, path text, content text)
    on conflict (base_id, node) do update set (version, mode, is_gone, kind, path, content) = (
        excluded.version, excluded.mode, excluded.is_gone, excluded.kind, excluded.path,
        excluded.content);
end $$;

create or replace function kbfs_api.tracked(p_base bigint)
returns table (path text, node text, kind text, version integer, content text, mode integer,
               is_gone boolean)
language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return query select t.path, t.node::text, t.kind::text, t.version, encode(t.content, 'hex'),
                        t.mode, t.is_gone
                 from kbfs.tracked t where t.base_id = p_base;
end $$;
