"""Verifies what the commit is meant to keep true."""

from kbfs.model.catalog import Problem
from kbfs.store.postgres.connection import Connection

_EXAMPLES = 20

# Each query gives (base_id, subject) for whatever breaks its rule.
_RULES = {
    "is not reachable from its base's root": """
        with recursive reached as (
            select id as base_id, root as id from kbfs.bases
            union
            select n.base_id, n.id from reached r
            join kbfs.nodes f on (f.base_id, f.id) = (r.base_id, r.id) and f.kind = 'folder'
            join kbfs.nodes n on (n.base_id, n.parent) = (r.base_id, r.id) and n.live)
        select base_id, 'node ' || id from (
            select base_id, id from kbfs.nodes where live except select * from reached) lost""",
    "has no root folder": """
        select id, 'the base' from kbfs.bases b where not exists (
            select from kbfs.nodes where (base_id, id) = (b.id, b.root) and live)""",
    "has the wrong count of documents": """
        select id, 'the base' from kbfs.bases b where documents <> (
            select count(*) from kbfs.nodes where base_id = b.id and live and kind <> 'folder')""",
    "has the wrong size": """
        select id, 'the base' from kbfs.bases b where size <> (
            select coalesce(sum(size), 0) from kbfs.nodes where base_id = b.id and live)""",
    "has the wrong count of used bytes": """
        select base_id, 'the base' from (
            select base_id, bytes from kbfs.weights
            union all select base_id, -bytes from kbfs.usage) both_sides
        group by base_id having sum(bytes) <> 0""",
    "has history beyond its revision": """
        select id, 'the base' from kbfs.bases b
        where exists (select from kbfs.history where base_id = b.id and revision > b.revision)""",
    "differs from the last entry of its history": """
        select base_id, coalesce(kbfs.path_of(base_id, id), 'node ' || id)
        from (select * from kbfs.nodes where revision > 0) n full join (
            select distinct on (base_id, node) node as id, * from kbfs.history
            where action <> 'erase' order by base_id, node, revision desc) h using (base_id, id)
        where (n.revision, n.parent, n.name, n.kind, n.version, n.content, n.mode, n.live is true)
            is distinct from
              (h.revision, h.parent, h.name, h.kind, h.version, h.content, h.mode,
               h.action <> 'delete')""",
    "has versions that do not count 1, 2, 3": """
        select distinct base_id, kbfs.path_of(base_id, node) from (
            select base_id, node, version, greatest(
                lag(version, 1, 0) over (partition by base_id, node order by h.revision) + 1,
                -- A split has taken the first versions of a document that left the folder.
                case when h.revision <= b.pruned or action = 'create' then version end) as expected
            from kbfs.history h join kbfs.bases b on b.id = h.base_id
            where wrote and action <> 'erase') v
        where version <> expected""",
    "has lost its content": """
        select base_id, kbfs.path_of(base_id, node) || ', version ' || version || ','
        from kbfs.history h where wrote and action <> 'erase' and not exists (
            select from kbfs.blobs where (base_id, hash, size) = (h.base_id, h.content, h.size))
        union all
        select base_id, 'conflict ' || id from kbfs.conflicts c
        where content is not null and not exists (
            select from kbfs.blobs where (base_id, hash) = (c.base_id, c.content))
        union all
        select base_id, 'the proposed change to ' || path from kbfs.proposed p
        where content is not null and not exists (
            select from kbfs.blobs where (base_id, hash) = (p.base_id, p.content))""",
    "is missing, or has outlived that content": """
        select base_id, 'the text of content ' || encode(content, 'hex') from kbfs.texts t
        where not exists (select from kbfs.blobs where (base_id, hash) = (t.base_id, t.content))
           or text is not null and not exists (
               select from kbfs.blobs where (base_id, hash, size) = (t.base_id, t.text, t.size))""",
    "has no text, and is not known to lack it": """
        select b.id, kbfs.path_of(b.id, lost.id) from kbfs.bases b, lateral (
            select id from kbfs.lacking_text(
                b.id, array(select id from kbfs.nodes where base_id = b.id and live))
            except select id from kbfs.unread(b.id)) lost""",
    "does not match its hash or size": """
        select base_id, 'content ' || encode(hash, 'hex') from kbfs.blobs b
        where case when parts is null then hash <> sha256(data) or size <> length(data)
                   else hash <> kbfs.list_hash(parts) or size is distinct from (
                       select sum(p.size) from unnest(parts) as part
                       join kbfs.blobs p on (p.base_id, p.hash) = (b.base_id, part)) end""",
}
_REBUILD = "; run `kbfs index --drop`, and then `kbfs index`"
_TAKEN_IN = """
    not exists (select from kbfs.history h
                where (h.base_id, h.node) = (i.base_id, {node}) and h.revision > i.revision)"""
_RULES |= {
    f"is missing from the index, or out of date in it{_REBUILD}": f"""
        select i.base_id, coalesce(kbfs.path_of(i.base_id, d.id), 'node ' || d.id) from (
            select base_id, id from (
                select base_id, id, s.content, s.is_markup, name
                from kbfs.nodes n, kbfs.searched(base_id, n.content, n.size) s
                where live and kind = 'document' and base_id in (select base_id from kbfs.indexes)
                  and not exists (select from kbfs.index_queue
                                  where (base_id, node) = (n.base_id, n.id))
                union all
                select base_id, node, content, is_markup, name from kbfs.index_entries
                where retired is null
            ) both_sides group by base_id, id, content, is_markup, name having count(*) <> 2) d
        join kbfs.indexes i using (base_id) where {_TAKEN_IN.format(node="d.id")}""",
    f"does not have the words of its documents{_REBUILD}": f"""
        select s.base_id, 'segment ' || s.id || ' of the index'
        from kbfs.index_segments s left join kbfs.indexes i using (base_id), lateral (
            with entry as (select * from kbfs.entries_of_segment(s.base_id, s.id)),
            current as materialized (
                select *, kbfs.grade(length) as grade from entry e
                where e.retired is null and {_TAKEN_IN.format(node="e.node")})
            select (select (count(*), sum(length)) = (s.documents, s.length) from entry)
               and (select sum(hashtextextended(term, kbfs.hit(number % 4096, grade, count)))
                    from current e, lateral (
                        select term, sum(count)::bigint as count from (
                            select unnest(w.terms) as term, c.count
                            from kbfs.counted(s.base_id, e.name, e.content, null) c
                            left join lateral (
                                select terms from kbfs.index_words
                                where (word, base_id, is_portuguese)
                                      = (c.word, s.base_id, e.is_portuguese) offset 0) w on true) t
                        group by term) c)
                   is not distinct from
                   (select sum(hashtextextended(term, hit))
                    from (select term, unnest(hits) as hit from kbfs.index_postings
                          where (segment, base_id) = (s.id, s.base_id)
                            and documents = cardinality(hits)
                            and hits = array(select unnest(hits) order by 1)) p
                    where hit >> 19 in (select number % 4096 from current)) as is_true) t
        where t.is_true is not true or i.base_id is null""",
    f"is wrong in the index{_REBUILD}": """
        select base_id, 'the word ' || word from kbfs.index_words
        where terms <> kbfs.terms(base_id, is_portuguese, word)""",
    f"is in only one of the index's two lists of words{_REBUILD}": """
        select base_id, 'the word ' || word from (
            select base_id, unnest(terms) as term, word from kbfs.index_words
            union all
            select distinct base_id, term, kbfs.spellings(spellings) from kbfs.index_postings
        ) both_sides group by base_id, term, word having count(*) <> 2""",
}


async def problems(connection: Connection) -> list[Problem]:
    """Reads one snapshot, so it can run beside live runs."""
    found = []
    async with connection.transaction(isolation="repeatable_read", readonly=True):
        await connection.execute("set local jit = off")
        for complaint, query in _RULES.items():
            rows = await connection.fetch(
                f"""select coalesce(b.name, '(deleted)'), q.subject
                    from ({query}) q (base_id, subject)
                    left join kbfs.bases b on b.id = q.base_id limit {_EXAMPLES}"""
            )
            found += [Problem(base, f"{subject} {complaint}") for base, subject in rows]
    return found
