-- Finding the targets of a document's links. Each is a few index probes, in a base of any size.
-- A Mac saves an accent as a character of its own, so a name is sought in both of its forms.

-- For each array of names in p_paths, the node at that path, or else the first symlink on the way.
create or replace function kbfs_api.stops(p_base bigint, p_paths jsonb)
returns table (rank bigint, depth integer, content text, entry kbfs.entry_fields)
language plpgsql stable as $$
declare
    v_root constant uuid := (select root from kbfs.bases where id = p_base);
begin
    perform kbfs.require_read(p_base);
    return query
        with recursive down as (
            select a.rank, a.names, 0 as depth, v_root as id, 'folder' as kind, '' collate "C" as path
            from jsonb_array_elements(p_paths) with ordinality as a(names, rank)
            union all
            select d.rank, d.names, d.depth + 1, c.id, c.kind::text, ltrim(d.path || '/' || c.name, '/')
            from down d, jsonb_array_element_text(d.names, d.depth) as written, lateral (
                select n.id, n.kind, n.name
                from unnest(array[written, normalize(written, nfc), normalize(written, nfd)]) as form,
                     kbfs.child(p_base, d.id, form) n
                limit 1) c
            where d.kind = 'folder' and written is not null
        )
        select d.rank, d.depth, encode(n.content, 'hex'), e
        from down d, kbfs.node(p_base, d.id) n, kbfs.entry_of(n, d.path) e
        where d.kind = 'symlink' or d.depth = jsonb_array_length(d.names);
end $$;

-- Each of p_asked is a list of spellings of a name, and of its folder's name if that matters. It
-- gets up to 100 entries. Of a name that is everywhere, only the first 2,000 are looked at.
create or replace function kbfs_api.namesakes(p_base bigint, p_asked jsonb)
returns table (rank bigint, entry kbfs.entry_fields) language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return query
        select a.rank, e
        from jsonb_array_elements(p_asked) with ordinality as a(asked, rank), lateral (
            select some_of.n from jsonb_array_elements_text(asked -> 'names') as spelling, lateral (
                select n from kbfs.nodes n
                where base_id = p_base and live and lower(name) >= spelling
                  and lower(name) <= spelling order by lower(name) limit 2000) some_of
            where not asked ? 'folders' or asked -> 'folders' ? (
                select lower(name) from kbfs.node(p_base, (some_of.n).parent))
            limit 100) found,
            kbfs.entry_of(found.n, kbfs.path_of(p_base, (found.n).id)) e;
end $$;
