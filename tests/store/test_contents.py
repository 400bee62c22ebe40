import trio
from trio.testing import wait_all_tasks_blocked

from kbfs.model.nodes import Content
from kbfs.store.contents import Contents


class SlowStore:
    def __init__(self, *chunks):
        self.stored = {Content.of(chunk).hash: chunk for chunk in chunks}
        self.answers = trio.Event()
        self.asked = []

    async def chunks(self, hashes):
        self.asked += (found := [self.stored[each] for each in hashes])
        await self.answers.wait()
        return found


async def test_those_who_waited_for_one_fetch_do_not_each_fetch_the_rest():
    store, a, b = SlowStore(b"a", b"b"), Content.of(b"a"), Content.of(b"b")
    contents = Contents(store)
    async with trio.open_nursery() as nursery:
        for wanted in ([a], [a, b], [a, b]):
            nursery.start_soon(contents.fetch, wanted)
            await wait_all_tasks_blocked()
        store.answers.set()
    assert (store.asked, contents.fetched) == ([b"a", b"b"], 2)
