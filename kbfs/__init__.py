"""Knowledge bases in Postgres, as ordinary folders that never lose an edit.

`mount` gives an agent its bases for one run as folders, and `tools` as tool calls. `connect` and
`connect_async` open the store. The names in `__init__.pyi` are public, as is `kbfs.adapters`; the
other subpackages are internal.
"""


def __getattr__(name: str) -> object:
    """Every command and daemon imports this module, and most need nothing that it exports. So even
    the list of those names is read only when one is asked for."""
    import lazy_loader

    from kbfs.model.schema import RELEASE

    exported, _, names = lazy_loader.attach_stub(__name__, __file__)
    globals().update(__version__=RELEASE, __all__=names, __getattr__=exported)
    return globals()[name] if name in globals() else exported(name)


def __dir__() -> list[str]:
    from kbfs import __all__

    return list(__all__)
