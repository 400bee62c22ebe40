-- Searching. The client matches; the store only passes over what cannot match.

create or replace function kbfs_api.folders_below(p_base bigint, p_tops jsonb)
returns table (id text, parent text, name text) language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return query select f.id::text, f.parent::text, f.name from kbfs.folders_below(p_base, p_tops) f;
end $$;

-- The documents in some folders that have one of the needles. Those too large to join here pass
-- unseen. With `names_all` the others are given too, with no hash.
create or replace function kbfs_api.sifted(p_base bigint, p_ask jsonb)
returns table (id text, parent text, name text, hash text, size bigint)
language plpgsql stable as $$
declare
    v_needles constant bytea[] := array(
        select decode(jsonb_array_elements_text(p_ask -> 'needles'), 'hex'));
    v_all_pass constant boolean := ''::bytea = any(v_needles);
    v_ignore_case constant boolean := p_ask -> 'ignore_case';
    v_names_all constant boolean := p_ask -> 'names_all';
begin
    perform kbfs.require_read(p_base);
    return query
        select d.id::text, d.parent::text, d.name::text,
               case when passes then encode(content, 'hex') end, d.size
        from (
            select f.rank, n.id, n.parent, n.name, n.content, n.size, case
                when v_all_pass or n.size > 8388608 then true
                -- Content need not be text, but its escaped form is, and keeps every needle whole.
                when v_ignore_case then exists (
                    select from (select lower(encode(data, 'escape') collate "C") as text
                                 from kbfs.whole(p_base, n.content) offset 0) t,
                                unnest(v_needles) as needle
                    where strpos(t.text, encode(needle, 'escape') collate "C") > 0)
                else exists (
                    select from kbfs.whole(p_base, n.content), unnest(v_needles) as needle
                    where position(needle in data) > 0) end as passes
            from jsonb_array_elements_text(p_ask -> 'folders') with ordinality as f(id, rank),
                 kbfs.children(p_base, f.id::uuid) n
            where n.kind = 'document' offset 0
        ) d where passes or v_names_all order by rank, d.name;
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
