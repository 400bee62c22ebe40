-- Where things were: what links and old addresses need after a rename. Each answer is a few probes of
-- the history, in which a node that leaves a name records that name. For a snapshot, "now" is its
-- revision.

-- The nodes that a name in a folder may have meant at a revision: the one that had it then, and the
-- last that had left it by then. The `between` and the order force the index of old names.
create or replace function kbfs.bearers(p_base bigint, p_folder uuid, p_name text, p_revision bigint)
returns table (node uuid, has_left boolean) language sql stable as $$
    select distinct on (node) node, has_left from (
        select coalesce(
            (select case when old_placed <= p_revision then node end from kbfs.history
             where base_id = p_base and old_parent = p_folder and old_name between p_name and p_name
               and revision > p_revision order by old_name, revision limit 1),
            (select id from kbfs.child(p_base, p_folder, p_name) where placed <= p_revision)), false
        union all
        (select node, true from kbfs.history
         where base_id = p_base and old_parent = p_folder and old_name between p_name and p_name
           and revision <= p_revision order by old_name desc, revision desc limit 1)
    ) either(node, has_left) where node is not null order by node, has_left
$$;

-- For each array of names in p_paths, the node that had that path at p_revision, or else last had it
-- before, as it is now. A null revision is the present. One that has been deleted is left out.
create or replace function kbfs_api.traces(p_base bigint, p_paths jsonb, p_revision bigint)
returns table (rank bigint, entry kbfs.entry_fields) language plpgsql stable as $$
declare
    v_base kbfs.bases;
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    select * into v_base from kbfs.bases where id = p_base;
    return query
        select a.rank, e from jsonb_array_elements(p_paths) with ordinality as a(names, rank), lateral (
            with recursive down as (
                select v_base.root as id, '{}'::boolean[] as turns
                union all
                select b.node, d.turns || b.has_left
                from down d, kbfs.bearers(p_base, d.id, a.names ->> cardinality(d.turns),
                                          coalesce(least(p_revision, v_at), v_base.revision)) b
            )
            select id from (select * from down limit 500) walked
            where cardinality(turns) = jsonb_array_length(a.names) order by turns limit 1) found,
            kbfs.node_seen(p_base, v_at, found.id) n, kbfs.entry_of(n, kbfs.path_seen(p_base, v_at, n.id)) e
        where n.live and n.parent is not null;
end $$;

-- For each array of a name's spellings in p_names, the last few nodes that were renamed from it.
create or replace function kbfs_api.once_named(p_base bigint, p_names jsonb)
returns table (rank bigint, path text, entry kbfs.entry_fields) language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return query
        select a.rank, concat_ws('/', kbfs.path_seen(p_base, v_at, h.old_parent), h.old_name), e
        from jsonb_array_elements(p_names) with ordinality as a(spellings, rank),
             jsonb_array_elements_text(spellings) as spelling, lateral (
                 select * from kbfs.history
                 where base_id = p_base and action = 'change' and old_name <> name
                   and lower(old_name) >= spelling and lower(old_name) <= spelling
                   and (v_at is null or revision <= v_at)
                 order by lower(old_name) desc, revision desc limit 20) h,
             kbfs.node_seen(p_base, v_at, h.node) n, kbfs.entry_of(n, kbfs.path_seen(p_base, v_at, n.id)) e
        where n.live order by h.revision;
end $$;

-- The path of a node's folder at a revision, with a slash at its end; null before the node was made.
-- p_base may be a snapshot.
create or replace function kbfs.folder_then(p_base bigint, p_node uuid, p_revision bigint) returns text
language sql stable as $$
    select kbfs_api.paths(p_base, jsonb_build_array(jsonb_build_array(parent, p_revision)))
    from kbfs.require_seen(p_base) s, kbfs.as_of(s.base, p_node, p_revision)
$$;

-- A document just before each of the last p_limit times that it, or a folder above it, was moved into
-- another folder. The latest is first. The walk goes up through the present and the former folders,
-- and back through each one's changes of place, for at most 200 steps.
create or replace function kbfs_api.before_moves(p_base bigint, p_node uuid, p_limit integer)
returns table (revision bigint, folder text, content text, size bigint) language plpgsql stable as $$
declare
    v_id constant bigint := p_base;
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return query
        with recursive walk as (
            select id, placed from kbfs.node(p_base, p_node)
            union
            select onward.* from walk w cross join kbfs.node(p_base, w.id) n
            left join kbfs.as_of(p_base, w.id, w.placed) h on true, lateral (
                select w.id, coalesce(h.old_placed, h.revision - 1) where h.revision is not null
                union all
                select f.id, f.placed from unnest(array[n.parent, h.old_parent]) as above,
                                           kbfs.node(p_base, above) f) onward
        ), moved as (
            select distinct h.revision - 1 as before
            from (select * from walk limit 200) w, kbfs.as_of(p_base, w.id, w.placed) h
            where h.old_parent <> h.parent and (v_at is null or h.revision <= v_at)
        )
        select before, was, encode(h.content, 'hex'), h.size
        from moved, kbfs.as_of(p_base, p_node, before) h, kbfs.folder_then(v_id, p_node, before) was
        where h.content is not null and was <> kbfs.folder_then(v_id, p_node, before + 1)
        order by before desc limit p_limit;
end $$;
