import pytest

from longrein.api.messages import Place
from longrein.api.work import Context, Request
from longrein.store.database import open_database
from longrein.store.store import Store


@pytest.mark.parametrize("clock", [(100, 200, 300), (9000, 200, 100)], ids=["steady", "set back"])
def test_turns_are_recalled_in_the_order_in_which_they_ran(tmp_path, clock):
    request = Request(text="go", place=Place("telegram", 1), scope="s", sender=1)
    with open_database(tmp_path / "longrein.db") as database:
        store = Store(database)
        conversation = store.conversations.add("claude", Context("shop"), "/shop")
        first, overtaken, retry = (store.turns.add(conversation, request, 0).id for _ in range(3))
        for number, now in zip((first, retry, overtaken), clock, strict=True):
            store.turns.start(number, "run", now)
            assert store.turns.last_of("run")[0].id == number
            store.turns.end(number, "done", now)
        assert [turn.id for turn in store.turns.recent(conversation, 2)] == [overtaken, retry]
        assert [turn.id for turn in store.turns.latest()] == [overtaken]


def test_ending_a_turn_and_recalling_it_cost_the_same_in_a_long_conversation(tmp_path):
    request = Request(text="go", place=Place("telegram", 1), scope="s", sender=1)
    with open_database(tmp_path / "longrein.db") as database, database.transaction():
        store, steps, costs = Store(database), [], []
        conversation = store.conversations.add("claude", Context("shop"), "/shop")
        database._connection.set_progress_handler(lambda: steps.append(1), 1)
        for now in range(200):
            number = store.turns.add(conversation, request, now).id
            store.turns.start(number, "run", now)
            steps.clear()
            store.turns.end(number, "done", now)
            assert store.turns.recent(conversation, 1)[0].id == number
            costs.append(len(steps))
    assert costs[-1] == costs[9]
