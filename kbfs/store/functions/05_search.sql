-- Finding by place and by name.

create or replace function kbfs_api.folders_below(p_base bigint, p_tops jsonb)
returns table (id text, parent text, name text) language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return query select f.id::text, f.parent::text, f.name from kbfs.folders_below(p_base, p_tops) f;
end $$;

-- What is no folder in some folders, and has the needle in its name.
create or replace function kbfs_api.nodes_named(p_base bigint, p_folders jsonb, p_needle text)
returns setof kbfs.node_fields language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return query
        select (kbfs.fields(n, n.id)).*
        from jsonb_array_elements_text(p_folders) as f(id), kbfs.children(p_base, f.id::uuid) n
        where n.kind <> 'folder' and strpos(n.name, p_needle collate "C") > 0;
end $$;
