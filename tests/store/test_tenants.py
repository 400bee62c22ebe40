"""Tenants in two stores, on two servers, behind one PgBouncer."""

import contextlib

from kbfs.store.postgres.private import PrivateServer
from tests.support import Store
from tools.bench.pooler import router


def test_each_run_reaches_only_its_store_and_outlives_the_other(cluster, store, private_home):
    second = PrivateServer(private_home)
    stores = {"acme": (cluster.server, store.url), "zenith": (second, second.start())}
    with router(stores, pool_size=1) as bouncer, contextlib.ExitStack() as stack:
        tenants, mounts = {}, {}
        for name, url in bouncer.urls.items():
            (store.folder / name).mkdir()
            tenant = tenants[name] = Store(url, store.folder / name)
            stack.callback(tenant.database.close)
            stack.callback(tenant.close)
            tenant.cli("base", "list")
            tenant.seed({"whose": name, "old": ""})
            mounts[name] = tenant.mount()
        for name, mount in mounts.items():
            assert mount.sh("cp whose copied; rm old; cat whose") == name
        assert mounts["zenith"].unmount().exit_code == 0
        assert tenants["zenith"].texts() == {"whose": "zenith", "copied": "zenith"}
        second.stop("immediate")
        mounts["acme"].sh("echo -n ' goes on' >> copied")
        assert mounts["acme"].unmount().exit_code == 0
    assert store.texts() == {"whose": "acme", "copied": "acme goes on"}
