-- Who answers for each version of a document. `kbfs blame` works out its lines from this.

-- A document's versions, oldest first. A command that carries out a decision stores what another
-- run wrote, so that run's author is the `author`, and the command's is the `approver`. A label may
-- be hidden from the caller, so only what it says of this document is given.
create or replace function kbfs_api.authorship(p_base bigint, p_node uuid)
returns table (version integer, content text, size bigint, revision bigint, handle bigint, run text,
               at timestamptz, author text, approver text, restores boolean, undoes text,
               winner integer)
language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return query
        select h.version, encode(h.content, 'hex'), h.size, h.revision, h.handle, h.run_id::text, h.at,
               case when r.is_decision then d.author else r.author end,
               case when r.is_decision then d.approver end,
               r.label = 'restore', case when r.label like 'undo %' then substr(r.label, 6) end, d.winner
        from kbfs.history h
        cross join lateral (
            select x.author, c.label,
                   c.label like any('{proposals approve %,conflicts resolve %,holds confirm %,settle %}')
                       as is_decision
            from kbfs.runs x, coalesce(case when x.mode = 'command' and (
                x.agent_id is null or x.label = 'restore' or x.label like 'undo %') then x.label end,
                '') as c(label)
            where x.id = h.run_id offset 0) r
        left join lateral (
            select * from kbfs.decided(p_base, h.run_id, r.author, h.at) where r.is_decision
            offset 0) d on true
        where h.base_id = p_base and h.node = p_node and h.wrote and (v_at is null or h.revision <= v_at)
        order by h.revision;
end $$;

-- Whose work a deciding command has stored at a time, and who let it in. Each decision is a commit of
-- its own, so it is the last that had closed by then. gc may have pruned that, and then the author is
-- null. An approval's own author names both, and outlasts its proposal.
create or replace function kbfs.decided(p_base bigint, p_run text, p_author text, p_at timestamptz,
                                        out author text, out approver text, out winner integer)
language plpgsql stable as $$
declare
    v_names constant text[] := regexp_match(p_author, '^(.*?) \(approved by (.*)\)$');
begin
    if v_names is not null then
        select v_names[1], v_names[2] into author, approver;
        return;
    end if;
    approver := p_author;
    select r.author, d.stored_version into author, winner
    from ((select run_id, closed_at, stored_version from kbfs.conflicts
           where resolved_by = p_run and base_id = p_base and closed_at <= p_at
           order by closed_at desc limit 1)
          union all
          (select run_id, closed_at, null from kbfs.holds
           where decided_by = p_run and base_id = p_base and closed_at <= p_at
           order by closed_at desc limit 1)
          union all
          (select run_id, closed_at, null from kbfs.proposals
           where decided_by = p_run and base_id = p_base and closed_at <= p_at
           order by closed_at desc limit 1)) d
    join kbfs.runs r on r.id = d.run_id order by d.closed_at desc limit 1;
end $$;
