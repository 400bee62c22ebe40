"""Knowledge bases in Postgres, as ordinary folders that never lose an edit.

`mount` gives an agent its bases for one run as folders, and `tools` as tool calls. `connect` and
`connect_async` open the store. The names in `__init__.pyi` are public, as is `kbfs.adapters`; the
other subpackages are internal.
"""

import lazy_loader

from kbfs.model.schema import RELEASE

__version__ = RELEASE
# Every command and daemon imports this module, and most need little of what it exports.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
