-- Who answers for each version of a document. `kbfs blame` works out its lines from this.

-- A document's versions, oldest first. A command that carries out a decision stores what another
-- run wrote, so that run's author is the `author`, and the command's is the `approver`. A label may
-- be hidden from the caller, so only what it says of this document is given.
create or replace function kbfs_api.authorship(p_base bigint, p_node uuid)
returns table (version integer, content text, size bigint, revision bigint, handle bigint, run text,
               at timestamptz, author text, approver text, restores boolean, undoes text,
               winner integer)
language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return query
        select h.version, encode(h.content, 'hex'), h.size, h.revision, h.handle, h.run_id::text, h.at,
               case when r.is_decision then d.author else r.author end,
               case when r.is_decision then d.approver end,
               r.label = 'restore', case when r.label like 'undo %' then substr(r.label, 6) end, d.winner
        from kbfs.history h
        cross join lateral (
            select x.author, c.label,
                   c.label like any('{proposals approve %,conflicts resolve %,holds confirm %}') as is_decision
            from kbfs.runs x, coalesce(case when x.mode = 'command' and (
                x.agent_id is null or x.label = 'restore' or x.label like 'undo %') then x.label end,
                '') as c(label)
            where x.id = h.run_id offset 0) r
        left join lateral (
            select * from kbfs.decided(p_base, h.run_id, r.author, r.label) where r.is_decision
            offset 0) d on true
        where h.base_id = p_base and h.node = p_node and h.wrote
        order by h.revision;
end $$;

-- Whose work a deciding command has stored, and who let it in. gc may have pruned a conflict or a
-- hold, and then the author is null. An approval's own author names both, and outlasts its proposal.
create or replace function kbfs.decided(p_base bigint, p_run text, p_author text, p_label text,
                                        out author text, out approver text, out winner integer)
language plpgsql stable as $$
declare
    v_id constant bigint := substring(p_label from ' (\d{1,18})$');
    v_names constant text[] := regexp_match(p_author, '^(.*?) \(approved by (.*)\)$');
begin
    approver := p_author;
    if p_label like 'proposals %' then
        author := coalesce(v_names[1], p_author);
        approver := v_names[2];
    elsif p_label like 'conflicts %' then
        select r.author, c.stored_version into author, winner
        from kbfs.conflicts c join kbfs.runs r on r.id = c.run_id
        where (c.base_id, c.id, c.resolved_by) = (p_base, v_id, p_run);
    else
        select r.author into author from kbfs.holds h join kbfs.runs r on r.id = h.run_id
        where (h.base_id, h.id, h.decided_by) = (p_base, v_id, p_run);
    end if;
end $$;
