"""Runs over HTTPS: their cost beside a direct connection, and what they ask of one replica."""

import contextlib
import random
import time
from collections import defaultdict
from collections.abc import Iterator
from statistics import median, median_low

import kbfs
from tools.bench import fleet, reading
from tools.bench.distance import PER_FOLDER, ROUND_TRIP
from tools.bench.fleet_member import RUNS_ON_A_BASE
from tools.bench.pooler import allow_many_files
from tools.bench.relay import TcpRelay
from tools.bench.rig import Rig, resident
from tools.bench.served import Direct, Replica, open_to_tls, serving
from tools.bench.table import Row, agree, compare, duration, megabytes, p99

_AT_MOST = 1.25
_BUSY_ONE_IN = 4  # bases
_MORE_MEMORY = 1.1  # for a document that is 16 times as large


class _Way:
    """One way to the store, and the time and the requests that each work has taken by it."""

    def __init__(self, rig: Rig, server: Replica | Direct) -> None:
        self.rig = rig
        self._server = server
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self._requests: dict[str, list[tuple[int, int]]] = defaultdict(list)

    @contextlib.contextmanager
    def measuring(self, work: str) -> Iterator[None]:
        before, start = len(self._server.requests()), time.perf_counter()
        yield
        self.seconds[work].append(time.perf_counter() - start)
        requests = self._server.requests()[before:]
        self._requests[work].append((len(requests), sum("poll_links" in each for each in requests)))

    def requests(self, work: str) -> tuple[int, int]:
        """How many the median round made, and how many of those were polls, which go by time."""
        return median_low(self._requests[work])


def https(rig: Rig) -> Iterator[Row]:
    """A turn, `cp -r` and a cold `grep -r`, each way in turn, with the same delay and TLS."""
    count, few = rig.scaled(10_000), rig.scaled(200, PER_FOLDER)
    tree, copied = rig.tree(count), rig.tree(few, PER_FOLDER)
    found, texts = rig.sh(reading.GREP, tree)[1], rig.sh("grep -r ''", copied)[1]
    turn, copy, grep = "a turn", f"`cp -r` of {few}", f"`grep -r` over {count:,}, cold"
    with contextlib.ExitStack() as stack:
        own = stack.enter_context(rig.beside(stack.enter_context(rig.scratch()), rig.command))
        base = own.base(tree)
        postgres, token = open_to_tls(own, base), _token(own, base)
        replica = stack.enter_context(serving(own))
        to_nginx, to_postgres = (
            stack.enter_context(contextlib.closing(TcpRelay(each.port, ROUND_TRIP))).port
            for each in (replica, postgres)
        )
        ours = _Way(own.using(**replica.variables(token, to_nginx)), replica)
        direct = _Way(own.using(**postgres.variables(to_postgres)), postgres)

        def in_turn(rounds: int) -> Iterator[tuple[int, _Way]]:
            for number in range(rounds):
                for way in (direct, ours) if number % 2 else (ours, direct):
                    own.clear_cache()
                    yield number, way

        for number, way in in_turn(rig.repeats):
            with way.measuring(turn), way.rig.folder_of(base) as folder:
                reading.work(folder, count, random.Random(number))
        for _, way in in_turn(1):
            with way.rig.folder_of(base) as folder, way.measuring(grep):
                agree("grep", way.rig.sh(reading.GREP, folder)[1], found)
        for _, way in in_turn(1):
            name = f"copy{time.time_ns()}"
            with way.rig.folder_of(base) as folder, way.measuring(copy):
                way.rig.sh(f"cp -r {copied} {name}", folder)
            with own.folder_of(base) as folder:
                agree("the copy", own.sh("grep -r ''", folder / name)[1], texts)
    for work in (turn, copy, grep):
        beside = {"directly": direct.seconds[work]}
        yield compare(f"Over HTTPS at 20 ms: {work}", ours.seconds[work], beside, _AT_MOST)
        (made, polls), (most, their_polls) = ours.requests(work), direct.requests(work)
        shown = f"{made:,} ({polls})", f"directly {most:,} ({their_polls})"
        yield Row(
            "Its requests (of which polls)", *shown, f"{made / most:.2f}", "≤ 1", made <= most
        )


def replica(rig: Rig) -> Iterator[Row]:
    """2,000 runs through one replica, each with its own agent and token. 50 save once a second."""
    with kbfs.connect(rig.url) as store:
        plan: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for base in fleet.tenants(store, rig.scaled(200, 2)):
            for agent in (f"{base}-{number}" for number in range(RUNS_ON_A_BASE)):
                store.link(agent, base)
                plan[base].append((agent, store.create_token(agent=agent).token))
    seconds = rig.scaled(30, 2)
    allow_many_files()
    rig.settle()
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(serving(rig))
        runs = fleet.Fleet(
            stack,
            rig,
            f"https://127.0.0.1:{server.port}",
            plan,
            busy_one_in=_BUSY_ONE_IN,
            between={"the replica": server.pid, "nginx": server.nginx_pid},
            ca_file=server.ca_file,
        )
        yield runs.started
        yield fleet.cores("All idle", runs.hold(seconds / 3), "the replica", None)
        before = len(server.requests())
        busy = runs.hold(seconds, saving=True)
        requests, saves = (len(server.requests()) - before) / seconds, len(busy.saves) / seconds
        work = f"With {saves:.0f} saves and {requests:.0f} requests a second"
        yield fleet.cores(work, busy, "the replica", 1)
        wanted = len([*plan][::_BUSY_ONE_IN])
        yield Row("Saves a second", f"{saves:.0f}", target=f"{wanted}", met=round(saves) >= wanted)
        yield Row(
            "A save: median; p99", f"{duration(median(busy.saves))}; {duration(p99(busy.saves))}"
        )
        yield megabytes("Memory: the replica", resident(server.pid), None)
        yield runs.end()
        statuses = [each.split()[0] for each in server.requests()]
    refused = statuses.count("429")
    failed = len(statuses) - statuses.count("200") - refused
    work = f"Of {len(statuses):,} requests: answered 429; any other failure"
    yield Row(work, f"{refused}; {failed}", target="0; 0", met=not refused + failed)


def streaming(rig: Rig) -> Iterator[Row]:
    """The most memory that a new replica takes to store one document and give it back."""
    small, peaks = rig.scaled(16 * 2**20, 2**17), {}
    for size in (small, 16 * small):
        base = rig.base(rig.tree(100), "streamed")
        with rig.scratch() as folder, serving(rig) as server:
            client = rig.using(**server.variables(_token(rig, base)))
            client.sh(f"head -c {size} /dev/urandom > large", folder)
            client.sh(f"{rig.command} put {base}/large < large", folder)
            client.sh(f"{rig.command} cat {base}/large | cmp - large", folder)
            peaks[size] = resident(server.pid)
        rig.drop(base)
    ratio = peaks[16 * small] / peaks[small]
    yield Row(
        f"Memory: a replica that stores and reads {16 * small / 2**20:.0f} MiB",
        f"{peaks[16 * small]:.0f} MB",
        f"{small / 2**20:.3g} MiB {peaks[small]:.0f} MB",
        f"{ratio:.2f}",
        f"≤ {_MORE_MEMORY:g}",
        ratio <= _MORE_MEMORY,
    )


def _token(rig: Rig, agent: str) -> str:
    return rig.kbfs("token", "create", "--agent", agent).strip()
