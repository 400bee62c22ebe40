"""What a load balancer and a scraper get."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

import kbfs
from tests.support import wait_for

TOKEN = "a-token-for-the-scraper"
ELSEWHERE = "kbfs.default.svc:8642"
ODD = 'say "é" \\n {x}'


def scrape(site):
    return site.ask("/metrics", host=ELSEWHERE, authorization=f"Bearer {TOKEN}")


def samples(site):
    """The store's figures, without the use and those of the server's own requests."""
    families = text_string_to_metric_families(scrape(site).text)
    families = [
        each for each in families if not each.name.startswith(("kbfs_request", "kbfs_used"))
    ]
    return {s.labels.get("base", s.name): s.value for each in families for s in each.samples}


def test_metrics_follow_the_store_and_an_agent_counts_only_its_own(store, serve):
    site = serve(KBFS_SERVE_TOKEN=TOKEN)
    assert list(samples(site).values()) == [0] * 9
    store.seed({"a": "a", "b": "b"})
    store.seed({}, base=ODD, agents=["eve"])
    store.turn("rm a b")
    store.api(kbfs.AsyncStore.link, "bob", "kb", review=True)
    store.turn("echo c > c", "bob")
    store.sql("update kbfs.proposals set at = at - interval '3 hours'")
    store.mount()
    with kbfs.connect(store.url) as api:
        for text in (b"one", b"two"):
            with pytest.raises(kbfs.Refused):
                api.write("kb/a", text, expect=0)
        store.sql("update kbfs.conflicts set at = at - interval '2 hours' where id = 1")
        store.sql("update kbfs.holds set at = at - interval '1 hour'")
        found = samples(site)
        assert found.pop("kbfs_oldest_conflict_seconds") // 3600 == 2
        assert found.pop("kbfs_oldest_hold_seconds") // 3600 == 1
        counts = {"kbfs_live_runs": 1, "kbfs_open_conflicts": 2, "kbfs_open_holds": 1}
        assert found.pop("kbfs_oldest_proposal_seconds") // 3600 == 3
        counts |= {"kbfs_open_proposals": 1}
        counts |= {"kbfs_failing_webhooks": 0, "kbfs_oldest_undelivered_seconds": 0}
        assert found == counts | {"kb": 2, ODD: 0}
        with kbfs.connect(api.credential("eve")) as eve:
            assert eve.metrics() == kbfs.Metrics(0, 0, 0, 0, 0, {ODD: 0}, used={ODD: 0})
        with kbfs.connect(api.credential("ann")) as ann:
            own = ann.metrics()
            assert (own.live_runs, own.open_conflicts, own.open_holds) == (1, 2, 1)
            assert own.open_proposals == 0  # it is another agent's
        api.reject(1)
        api.dismiss_hold(1)
        api.resolve(1, keep="stored")
    found = samples(site)
    assert found["kbfs_open_conflicts"] == 1 and found["kbfs_oldest_conflict_seconds"] < 3600
    assert found["kbfs_open_holds"] == found["kbfs_oldest_hold_seconds"] == 0
    assert found["kbfs_open_proposals"] == found["kbfs_oldest_proposal_seconds"] == 0


def test_only_health_needs_no_token_and_a_bearer_gets_only_metrics(serve):
    site = serve(KBFS_SERVE_TOKEN=TOKEN)
    assert site.ask("/healthz", host=ELSEWHERE).text == "ok\n"
    for given in ("", "Bearer", "Bearer wrong", "Bearer é", f"Basic {TOKEN}"):
        for host in (site.host, ELSEWHERE):
            answer = site.ask("/metrics", host=host, authorization=given)
            assert (answer.status, answer.headers["www-authenticate"]) == (401, "Bearer")
    assert site.ask("/metrics", authorization=f"bearer {TOKEN}").status == 200
    assert site.ask("/", authorization=f"Bearer {TOKEN}").status == 401
    site.enter()
    assert [site.ask("/metrics", host=host).status for host in (site.host, ELSEWHERE)] == [200, 401]


def test_a_scraper_s_token_opens_nothing_else(store, serve):
    site = serve(KBFS_METRICS_TOKEN=TOKEN)
    assert scrape(site).status == 200
    assert site.ask(f"/?token={TOKEN}").status == site.ask("/token", {"token": TOKEN}).status == 401
    for wrong in ({"KBFS_METRICS_TOKEN": "short"}, {"KBFS_SERVE_TOKEN": TOKEN}):
        env = {"KBFS_METRICS_TOKEN": TOKEN} | wrong
        assert "KBFS_METRICS_TOKEN" in store.cli("serve", env=env, code=1).err


def test_an_outage_shows_and_passes(serve, proxy):
    site = serve(KBFS_DATABASE_URL=proxy.url, KBFS_TIMEOUT="1", KBFS_SERVE_TOKEN=TOKEN)
    proxy.down = True
    with ThreadPoolExecutor(5) as pool:
        answers = {(each.status, each.text) for each in pool.map(site.ask, ["/healthz"] * 5)}
    assert answers == {(503, "The store does not answer.\n")}
    assert scrape(site).status == 503
    proxy.down = False
    wait_for(lambda: site.ask("/healthz").status == 200)
    assert scrape(site).status == 200
