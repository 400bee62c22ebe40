-- The commit, through which every client changes a base. Start reading at kbfs_api.commit.
--
-- A change is a JSON object of optional parts (Changeset in model/change.py), and one transaction
-- applies them all. The commit checks the caller's rights, decides any hold, conflict or proposal,
-- stores new content and conflicts, applies the steps, and saves the journal. A run's last change is
-- marked `reconciled`, and what is then left in its journal is dropped or becomes a hold.
--
-- A commit is idempotent. Each change has a sequence number, and the run's row in run_bases keeps the
-- last number with its answer. So a retry gets the same answer, and a delayed call is refused.
--
-- To avoid deadlocks, locks are taken in this order: runs, run_bases, bases, the rest.

-- Updates the run's journal of pending deletions, renames and new folders. An entry outside the
-- link's scopes is skipped, so no hold can contain it. An error would also fail the valid changes
-- that travel with the journal.
create or replace function kbfs.put_journal(
    p_base bigint, p_run text, p_scopes uuid[], p_journal jsonb) returns void
language plpgsql as $$
begin
    delete from kbfs.journal where ctid = any(array(
        select j.ctid from jsonb_array_elements_text(p_journal -> 'drop') as dropped,
            lateral (select ctid from kbfs.journal where base_id = p_base and run_id = p_run
                       and node = dropped::uuid offset 0) j));
    insert into kbfs.journal (base_id, run_id, node, entry)
    select p_base, p_run, (entry ->> 'node')::uuid, entry
    from jsonb_array_elements(p_journal -> 'put') as entry
    where kbfs.may_change(p_base, p_scopes, (entry ->> 'node')::uuid, false,
                          (entry -> 'target' ->> 0)::uuid)
    on conflict (base_id, run_id, node) do update set entry = excluded.entry;
end $$;

-- Makes a hold of the run's journal, unless that is empty.
create or replace function kbfs.open_hold(p_base bigint, p_run text, p_reason text) returns void
language sql as $$
    insert into kbfs.holds (base_id, run_id, reason, deletions, entries)
    select p_base, p_run, p_reason,
           count(*) filter (where not entry ? 'target' and entry ->> 'kind' <> 'folder'), count(*)
    from kbfs.journal where base_id = p_base and run_id = p_run having count(*) > 0
    on conflict do nothing
$$;

-- Whether a live run's refused change may have what was 'redacted', or 'erased' by a purge or a split,
-- since the run read it. p_nodes are those that it is about. Its bytes are kept like any others, as they
-- may be the only copy of an edit, but must not bring that back to the base's readers.
create or replace function kbfs.why_withheld(
    p_base bigint, p_run text, p_nodes uuid[], p_basis bigint, p_path text) returns text
language plpgsql stable as $$
declare
    v_names constant text[] := string_to_array(p_path, '/');
    v_since constant bigint := (
        select least(p.start_revision, p_basis) from kbfs.run_bases p join kbfs.runs r on r.id = p.run_id
        where (p.base_id, p.run_id) = (p_base, p_run) and r.state = 'running');
    v_labels constant text[] := array(
        select (select label from kbfs.runs where id = h.run_id and mode = 'command')
        from kbfs.history h where h.base_id = p_base and h.node = any(p_nodes) and h.revision > v_since);
begin
    -- What a copy left unsaved has only a path. kbfs.split_tracked keeps a digest of a folder's.
    if v_labels && array['purge', 'base split'] or p_nodes[1] is null and exists (
        select from kbfs.tracked where base_id = p_base and kind = 'folder' and starts_with(path, '/')
          and content in (select sha256(convert_to(array_to_string(v_names[:n], '/'), 'UTF8'))
                          from generate_subscripts(v_names, 1) n))
    then
        return 'erased';
    end if;
    return case when 'redact' = any(v_labels) then 'redacted' end;
end $$;

-- A withheld conflict is for the store's owner, and for its own run, whose report is made just after its
-- end. After a redaction it is also for the base's owners, who may redact again.
create or replace function kbfs.may_see_conflict(p_withheld text, p_base bigint, p_run text) returns boolean
language plpgsql stable as $$
begin
    return p_withheld is null or kbfs.sees_all()
        or p_withheld = 'redacted' and kbfs.caller() is null
           and (kbfs.person() is null or kbfs.person_owns(p_base))
        or exists (select from kbfs.runs where id = p_run and (agent_id = kbfs.caller() or person = kbfs.person())
                     and (state = 'running' or ended_at > now() - interval '1 minute'));
end $$;

-- Records refused changes, and gives their ids. `cause` is the node that another run changed. The
-- winner is the run that last wrote that node since the basis, or else the last to change it at all.
create or replace function kbfs.log_conflicts(p_base bigint, p_run text, p_conflicts jsonb)
returns json language plpgsql as $$
declare
    v_ids json;
begin
    with logged as (
        insert into kbfs.conflicts (base_id, run_id, kind, state, path, target, node, basis_version,
                                    stored_version, winner_run, content, partial, withheld)
        select p_base, p_run, c.kind, case c.state when 'overwrote' then c.state else 'open' end,
               c.path, c.target, c.node,
               coalesce(c.basis_version,
                        (select nullif(version, 0) from kbfs.as_of(p_base, c.node, c.basis))),
               coalesce(c.stored_version,
                        (select nullif(version, 0) from kbfs.node(p_base, c.node) where live)),
               coalesce(
                   (select h.run_id from kbfs.history h
                    where c.kind in ('stale-write', 'stale-delete') and h.base_id = p_base
                      and h.node = c.cause and h.revision > c.basis and h.run_id <> p_run
                      and h.wrote and h.version <= coalesce(c.stored_version, h.version)
                    order by h.revision desc limit 1),
                   (select h.run_id from kbfs.history h
                    where h.base_id = p_base and h.node = c.cause and h.run_id <> p_run
                      and (h.wrote or h.action <> 'change' or h.old_parent is not null)
                    order by h.revision desc limit 1)),
               (select hash from kbfs.blobs where base_id = p_base and hash = decode(c.content, 'hex')),
               coalesce(c.partial, false),
               kbfs.why_withheld(p_base, p_run, array[c.node, c.cause], c.basis, c.path)
        from jsonb_to_recordset(p_conflicts) as c(
            kind text, state text, path text, target text, node uuid, cause uuid, basis bigint,
            content text, partial boolean, basis_version integer, stored_version integer)
        returning id
    )
    select json_agg(id order by id) into v_ids from logged;
    return v_ids;
end $$;

-- Appends to the refused bytes of the run's own conflicts, or records how a retry ended.
create or replace function kbfs.amend_conflicts(p_base bigint, p_run text, p_amendments jsonb) returns void
language plpgsql as $$
declare
    v record;
begin
    for v in select * from jsonb_to_recordset(p_amendments)
                      as a(conflict bigint, state text, more text, partial boolean) loop
        update kbfs.conflicts
        set state = case when v.state in ('retried', 'overwrote') then v.state else state end,
            closed_at = case when v.state = 'retried' then now() end,
            overwrote = state = 'overwrote',
            partial = coalesce(v.partial, partial),
            content = case when v.more is null then content
                           else kbfs.extend(p_base, content, decode(v.more, 'hex')) end
        where base_id = p_base and id = v.conflict and run_id = p_run
          and state in ('open', 'overwrote');
    end loop;
end $$;

create or replace function kbfs.close_hold(p_base bigint, p_run text, p_hold bigint, p_state text) returns void
language plpgsql as $$
begin
    if kbfs.caller() is not null then
        raise 'An agent''s credential cannot decide a hold; ask the base''s owner.'
            using errcode = 'KB002';
    end if;
    update kbfs.holds set state = p_state, decided_by = p_run, closed_at = now()
    where base_id = p_base and id = p_hold and state = 'open';
    if not found then
        perform kbfs.fail('KB005', format('Hold %s is no longer open', p_hold), 'LIST_HOLDS');
    end if;
end $$;

-- Closes each hold whose deletions and renames have all happened anyway.
create or replace function kbfs.close_superseded_holds(p_base bigint, p_run text) returns void
language plpgsql as $$
begin
    update kbfs.holds h set state = 'superseded', decided_by = p_run, closed_at = now()
    where base_id = p_base and state = 'open' and not exists (
        select from kbfs.journal j left join kbfs.node(p_base, j.node) n on n.live
        where j.base_id = p_base and j.run_id = h.run_id
          and case when j.entry ? 'target'
                   then j.entry -> 'target' <> jsonb_build_array(n.parent, n.name)
                   else n.id is not null end);
end $$;

-- Resolves a conflict, and with it the same run's identical ones. It gives their ids.
create or replace function kbfs.close_conflict(p_base bigint, p_run text, p_resolution jsonb)
returns bigint[] language plpgsql as $$
declare
    v_conflict constant bigint := p_resolution -> 'conflict';
    v_closed bigint[];
begin
    if kbfs.caller() is not null then
        raise 'An agent''s credential cannot resolve a conflict; ask the base''s owner.'
            using errcode = 'KB002';
    end if;
    with closed as (
        update kbfs.conflicts c
        set state = 'resolved', overwrote = c.state = 'overwrote', kept = p_resolution ->> 'kept',
            resolved_by = p_run, closed_at = now()
        from kbfs.conflicts decided
        where (decided.base_id, decided.id) = (p_base, v_conflict)
          and decided.state in ('open', 'overwrote')
          and (c.base_id, c.run_id, c.state, c.kind, c.path, c.partial)
              = (p_base, decided.run_id, decided.state, decided.kind, decided.path, decided.partial)
          and (c.node, c.target, c.content, c.stored_version) is not distinct from
              (decided.node, decided.target, decided.content, decided.stored_version)
        returning c.id)
    select array_agg(id) into v_closed from closed;
    if v_closed is null then
        perform kbfs.fail(
            'KB005', format('Conflict %s is no longer open', v_conflict), 'LIST_CONFLICTS');
    end if;
    return v_closed;
end $$;

-- Has every session plan anew once a young table has doubled. While a table has a few hundred rows,
-- any index that starts with the base looks as good as the right one. A session keeps such a plan
-- until the next ANALYZE, and reads the whole base for each name. One column is enough, and is quick.
create or replace function kbfs.outgrow_plans() returns void language plpgsql as $$
begin
    if exists (select from pg_class
               where oid in ('kbfs.nodes'::regclass, 'kbfs.history'::regclass) and relpages < 1000
                 and pg_relation_size(oid) / 8192 > greatest(2 * relpages, 20)) then
        analyze (skip_locked) kbfs.nodes (base_id), kbfs.history (base_id);
    end if;
end $$;

-- Applies one change, whole or not at all. p_data has the bytes of its new chunks.
create or replace function kbfs_api.commit(p_run text, p_base bigint, p_change jsonb, p_data bytea)
returns json language plpgsql as $$
declare
    v_run kbfs.runs := kbfs.require_run(p_run);
    v_sequence constant bigint := p_change -> 'sequence';
    v_part kbfs.run_bases;
    v_base kbfs.bases;
    v_scopes uuid[];
    v_asker text;
    v_contents json;
    v_proposal bigint;
    v_counts record;
    v_nodes json;
    v_conflicts json;
    v_resolved bigint[];
    v_outcome json;
begin
    perform kbfs.require_write(v_run, p_base);
    if (p_change ?| array['hold', 'resolves', 'decision', 'empty'] or v_run.label like 'undo %')
       and not kbfs.token_allows(p_base, 'owner') then
        raise 'That takes the role of owner in this base; ask an owner.' using errcode = 'KB002';
    end if;
    if v_run.state = 'interrupted' then
        perform kbfs.resume(p_run);
    end if;
    -- Locking a row is a write, so even a retry's answer waits for a synchronous standby.
    select * into v_part from kbfs.run_bases
    where base_id = p_base and run_id = p_run for no key update;
    if v_sequence = v_part.sequence and v_part.outcome is not null then
        return v_part.outcome;
    elsif v_sequence <= v_part.sequence or v_part.reconciled then
        raise 'This change was overtaken by a later one.' using errcode = 'KB002';
    end if;
    -- If the client saw an answer that this server never gave, a restore or a failover lost commits.
    v_part.has_gap := v_part.has_gap or (p_change -> 'after')::bigint > v_part.sequence;

    perform kbfs.start_charging(p_base);
    if p_change ?| array['steps', 'empty', 'blobs', 'hold', 'conflicts', 'resolves', 'proposed',
                         'tracked', 'withdraws', 'joins'] then
        select * into v_base from kbfs.bases where id = p_base for no key update;
    end if;
    if p_change ? 'decision' then
        v_asker := kbfs.close_proposal(p_base, v_run, p_change -> 'decision');
    end if;
    if v_run.agent_id is not null then
        v_scopes := kbfs.check_terms(v_run, v_part, p_change);
    end if;
    if p_change ? 'blobs' then
        perform kbfs.put_blobs(p_base, p_change -> 'blobs', p_data);
    end if;
    if p_change ? 'hold' then
        perform kbfs.close_hold(p_base, p_run, (p_change -> 'hold' -> 0)::bigint,
                                p_change -> 'hold' ->> 1);
    end if;
    if p_change ? 'resolves' then
        v_resolved := kbfs.close_conflict(p_base, p_run, p_change -> 'resolves');
    end if;
    if p_change ? 'withdraws' then
        perform kbfs.withdraw(p_base, p_run, p_change -> 'withdraws');
    end if;
    if p_change ? 'conflicts' then
        -- A conflict in deciding a hold or a proposal belongs to the run that made that.
        v_conflicts := kbfs.log_conflicts(p_base, coalesce(
            v_asker,
            (select run_id from kbfs.holds
             where base_id = p_base and id = (p_change -> 'hold' -> 0)::bigint), p_run),
            p_change -> 'conflicts');
    end if;
    if p_change ? 'amendments' then
        perform kbfs.amend_conflicts(p_base, p_run, p_change -> 'amendments');
    end if;
    if p_change ? 'empty' then
        v_base.revision := v_base.revision + 1;
        perform kbfs.empty_base(v_base, v_run);
        update kbfs.bases set revision = v_base.revision, documents = 0, size = 0 where id = p_base;
        perform kbfs.add_revision_event(p_base, v_base.revision, v_run);
    elsif p_change ? 'steps' then
        v_base.revision := v_base.revision + 1;
        -- A plan that was made while the tables were small may read a whole base for each step,
        -- and Postgres keeps it until the next ANALYZE. So plans are made anew as a base grows.
        if jsonb_array_length(p_change -> 'steps') >= 500
           or v_base.revision >= 256 and v_base.revision & (v_base.revision - 1) = 0 then
            discard plans;
        end if;
        v_counts := kbfs.apply_steps(v_base, p_run, p_change -> 'steps');
        if jsonb_array_length(p_change -> 'steps') >= 50 or v_base.revision % 64 = 0 then
            perform kbfs.outgrow_plans();
        end if;
        if (v_run.agent_id is not null or v_run.person is not null)
           and v_counts.deleted + v_counts.deleted_own > 0 then
            perform kbfs.check_deletions(v_base, v_part, v_counts.deleted,
                                         v_base.documents + v_counts.added);
        end if;
        v_part.deleted := v_part.deleted + v_counts.deleted;
        if v_counts.deleted > 0 or p_change ? 'hold' then
            perform kbfs.close_superseded_holds(p_base, p_run);
        end if;
        update kbfs.bases
        set revision = v_base.revision, documents = documents + v_counts.added,
            size = size + v_counts.grown
        where id = p_base;
        perform kbfs.add_revision_event(p_base, v_base.revision, v_run);
        if not p_change ? 'quiet' then
            select json_agg(kbfs.fields(n, s.node))
            into v_nodes from jsonb_to_recordset(p_change -> 'steps') as s(node uuid)
            left join kbfs.node(p_base, s.node) n on true;
        end if;
    end if;
    if p_change ? 'resolves' then  -- only now is the version known that the decision leaves
        update kbfs.conflicts c set kept_node = n.id, kept_version = n.version
        from kbfs.node(p_base, (p_change -> 'resolves' ->> 'node')::uuid) n
        where c.base_id = p_base and c.id = any(v_resolved) and n.live and n.kind <> 'folder';
    end if;
    if p_change ? 'journal' then
        perform kbfs.put_journal(p_base, p_run, v_scopes, p_change -> 'journal');
    end if;
    if p_change ? 'undo' then
        perform kbfs.record_undo(p_base, v_run, p_change -> 'undo');
    end if;
    if p_change ? 'tracked' then
        perform kbfs.put_tracked(p_base, p_change -> 'tracked');
    end if;
    if v_part.review then
        -- A recovery may have made a proposal that the run has not heard of, and could not take back.
        if v_part.lost_lease and kbfs.last_proposal(p_base, p_run) > (p_change -> 'since')::bigint then
            raise 'The proposals changed meanwhile.' using errcode = 'KB001';
        end if;
        if p_change ? 'proposed' then
            v_contents := kbfs.propose(v_base, p_run, v_scopes, p_change -> 'proposed');
        end if;
        if p_change ?| array['seals', 'reconciled'] then
            v_proposal := kbfs.seal(
                p_base, p_run, p_change ? 'reconciled' and (p_change ? 'held' or v_part.has_gap));
        end if;
        if p_change ? 'joins' then
            perform kbfs.join_drafts(p_base, p_run, p_change -> 'joins', v_proposal);
        end if;
    end if;
    if p_change ? 'reconciled' then
        v_part.reconciled := true;
        if p_change ? 'held' then
            perform kbfs.open_hold(p_base, p_run, p_change ->> 'held');
        else
            delete from kbfs.journal where base_id = p_base and run_id = p_run;
        end if;
    end if;

    v_outcome := json_build_object('revision', v_base.revision, 'nodes', v_nodes,
                                   'conflicts', v_conflicts, 'documents', v_base.documents,
                                   'contents', v_contents, 'proposal', v_proposal,
                                   'room', kbfs.charge(v_run, v_part, p_change));
    update kbfs.run_bases
    set sequence = v_sequence, outcome = v_outcome, deleted = v_part.deleted,
        has_gap = v_part.has_gap, reconciled = v_part.reconciled, grown = grown + kbfs.grown()
    where base_id = p_base and run_id = p_run;
    return v_outcome;
end $$;

-- The answer to a commit whose reply was lost, or null if it did not land. This uses up the sequence
-- number, so a commit that is still on its way can no longer land.
create or replace function kbfs_api.outcome(p_run text, p_base bigint, p_sequence bigint) returns json
language plpgsql as $$
declare
    v_outcome json;
begin
    perform kbfs.require_run(p_run), kbfs.require_read(p_base);
    update kbfs.run_bases
    set outcome = case when sequence = p_sequence then outcome end, sequence = p_sequence
    where base_id = p_base and run_id = p_run and sequence <= p_sequence
    returning outcome into v_outcome;
    return v_outcome;
end $$;
