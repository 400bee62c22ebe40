"""The inventory has every table and column, so that no scan, redaction or split overlooks one."""

FILE = "kbfs/store/sql/functions/26_inventory.sql"
READ = {"content", "name", "path", "text", "identity", "staged", "memory", "word"}
TABLES = "select tablename::text from pg_tables where schemaname = 'kbfs'"
# All but numbers, truth values, times, ids and enums can hold a term.
COLUMNS = """
    select c.relname::text, a.attname::text from pg_class c
    join pg_attribute a on a.attrelid = c.oid and a.attnum > 0 and not a.attisdropped
    join pg_type t on t.oid = a.atttypid
    where c.relnamespace = 'kbfs'::regnamespace and c.relkind in ('r', 'p')
      and t.typcategory not in ('N', 'B', 'D', 'T', 'E') and t.typname <> 'uuid'"""


def test_each_column_is_redacted_or_exempt_for_a_reason(store):
    listed = store.sql("select tab, col, kind, note from kbfs.inventory_columns()")
    stored, known = set(store.sql(COLUMNS)), {row[:2] for row in listed}
    assert not stored - known, (
        f"`kbfs redact` and `base scan` do not know of {sorted(stored - known)}. Add a line to "
        f"kbfs.inventory_columns in {FILE}. If a user's words can get into the column, give it the "
        "kind 'text', 'name', 'path' or 'content', and a word for a finding: that line is all that "
        "it takes to have it scanned and redacted. For JSON write 'column.key' or 'column.*'. If "
        "they cannot, as with ids and fixed words, give it 'exempt' and the reason."
    )
    assert not known - stored, f"Take {sorted(known - stored)} out of {FILE}."
    of_a_base = dict(store.sql("select tab, of_base from kbfs.inventory_tables()"))
    for table, column, kind, note in listed:
        assert note and kind in READ | {"derived", "exempt"}, (table, column)
        assert kind not in READ or of_a_base.get(table), f"Say which rows of {table} are a base's."


def test_each_table_is_carried_over_by_a_split_or_stays_for_a_reason(store):
    listed = dict(store.sql("select tab, in_split from kbfs.inventory_tables()"))
    stored = {table for (table,) in store.sql(TABLES)}
    assert not stored - listed.keys(), (
        f"`kbfs base split` does not know of {sorted(stored - listed.keys())}. Add a line to "
        f"kbfs.inventory_tables in {FILE}. If its rows can tell of a folder (a node, a name, a "
        "path, a content), write 'carried' or 'dropped', and make kbfs.split do that. If a new "
        "base should get a copy, write 'inherited', and make kbfs.split do that. Otherwise write "
        "'stays: ' and the reason."
    )
    assert not listed.keys() - stored, f"Take {sorted(listed.keys() - stored)} out of {FILE}."
    for table, fate in listed.items():
        assert fate in ("carried", "inherited", "dropped") or fate.startswith("stays: "), table
