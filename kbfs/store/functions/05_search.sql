-- Searching. The client matches; the store only passes over what cannot match.

-- The folders below those in the array p_tops, each as [id, parent, name].
create or replace function kbfs_api.folders(p_base bigint, p_tops jsonb) returns json
language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return (
        with recursive walk as (
            select top::uuid as id, null::uuid as parent, null::text collate "C" as name
            from jsonb_array_elements_text(p_tops) as top
            union
            select n.id, n.parent, n.name from walk w,
                lateral (select id, parent, name from kbfs.nodes
                         where base_id = p_base and parent = w.id and live and kind = 'folder'
                         offset 0) n
        )
        select coalesce(json_agg(json_build_array(id, parent, name)), '[]')
        from walk where parent is not null);
end $$;

-- The documents in some folders that have one of the needles, each as [id, parent, name, content,
-- size]. Those too large to join here pass unseen.
create or replace function kbfs_api.sift(p_base bigint, p_ask jsonb) returns json
language plpgsql stable as $$
declare
    v_needles constant bytea[] := array(
        select decode(jsonb_array_elements_text(p_ask -> 'needles'), 'hex'));
    v_all_pass constant boolean := ''::bytea = any(v_needles);
    v_ignore_case constant boolean := p_ask -> 'ignore_case';
    v_names_all constant boolean := p_ask -> 'names_all';
begin
    perform kbfs.require_read(p_base);
    return (
        select coalesce(json_agg(json_build_array(
                   id, parent, name, case when passes then encode(content, 'hex') end, size)
                   order by rank, name), '[]')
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
        ) documents where passes or v_names_all);
end $$;
