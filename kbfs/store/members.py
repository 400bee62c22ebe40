"""The members of bases. Only the store's owner can read or change them."""

from kbfs.core.errors import Unknown
from kbfs.core.members import Member, Role
from kbfs.store.database import Database
from kbfs.store.reader import Reader


async def members(database: Database, user: str | None, base: str | None) -> list[Member]:
    rows = await database.rows(
        """select m.person, b.name, m.role::text
           from kbfs.members m join kbfs.bases b on b.id = m.base_id
           where ($1::text is null or m.person = $1) and ($2::text is null or b.name = $2)
             and kbfs.is_shown(b.id)
           order by b.name, m.person""",
        *(user, base),
    )
    return [Member(*row) for row in rows]


async def add(reader: Reader, user: str, role: Role) -> None:
    await reader.database.rows(
        """insert into kbfs.members (base_id, person, role) values ($1, $2, $3::text::kbfs.role)
           on conflict (person, base_id) do update set role = excluded.role""",
        *(reader.base.id, user, role),
    )


async def remove(reader: Reader, user: str) -> None:
    sql = "delete from kbfs.members where base_id = $1 and person = $2 returning 1"
    if not await reader.database.rows(sql, reader.base.id, user):
        raise Unknown(f'"{user}" is no member of {reader.base.name}; check the spelling.')
