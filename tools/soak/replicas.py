"""The runs and the outside writer are in the chain's sandbox, and its replicas are killed too."""

import collections
import random
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import kbfs
from tools.chain import REPLICAS, Chain, running_chain
from tools.soak.crashes import RUNS, Crashes

_WRITES_BETWEEN_FAULTS = 8


class Replicas(Crashes):
    SHARES: Mapping[str, int] = {
        "replica killed": 18,
        "replica terminated": 3,
        "both replicas killed": 3,
        "daemon killed": 3,
        "daemon terminated": 1,
        "Postgres restarted": 1,
        "Postgres killed": 1,
    }
    chain: Chain
    tokens: dict[str, str]  # of each agent

    def run(self, writes: int, faults: int) -> dict[str, Any]:
        """The base is made and audited directly, so that the chain does not vouch for itself."""
        names, direct = self.prepare(RUNS), self.environment
        with kbfs.connect(self.url) as store:
            self.tokens = {who: store.create_token(agent=who).token for who in names}
            outsider = store.create_token(owner=True, bases=["kb"]).token
        with running_chain(self.folder, self.url) as self.chain:
            self.prefix = self.chain.sandbox.prefix
            self.environment = self.chain.environment(outsider)
            self.suffer(names, writes, faults)
            self.prefix, self.environment = [], direct
        result, requests = self.audit(), self.chain.requests()
        result["nginx's answers"] = collections.Counter(each.status for each in requests)
        logs = self.chain.replica_logs()
        result["must be 0"]["unexpected exceptions"] += sum("Traceback" in log for log in logs)
        return result

    def view(self, path: Path) -> Path:
        return self.chain.sandbox.view(path)

    def mount(self, who: str, at: Path, **variables: str) -> None:
        super().mount(who, at, KBFS_TOKEN=self.tokens[who], **variables)

    def strike(self, kind: str, rng: random.Random) -> bool:
        # A replica that dies while it has no work proves nothing.
        self.reach(self.ledger.writes + _WRITES_BETWEEN_FAULTS)
        if "replica" not in kind:
            return super().strike(kind, rng)
        ports = REPLICAS if kind.startswith("both") else [rng.choice(REPLICAS)]
        for port in ports:
            replica = self.chain.replicas[port]
            replica.kill() if kind.endswith("killed") else replica.terminate()
        for port in ports:
            self.chain.start_replica(port)
        self.chain.wait_until_whole()
        self.chain.forget_failures()
        return True
