"""Makes a base. Both its owner's command and a first import do that."""

import errno
import time

from kbfs.model.errors import Errno
from kbfs.model.names import check_title
from kbfs.model.nodes import new_id
from kbfs.store.calls import Database


async def create_base(database: Database, name: str, *, exist_ok: bool = False) -> None:
    is_new = await database.create_base(check_title(name, "a base"), new_id(), time.time_ns())
    if not (is_new or exist_ok):
        raise Errno(errno.EEXIST, f'A base "{name}" exists already; choose another name.')
