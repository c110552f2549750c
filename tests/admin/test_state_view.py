from textsift.admin.learning_state import StateView
from textsift.messages.feedback import Feedback
from textsift.messages.records import Partition, Record
from textsift.state.archive import UNDONE, Entry
from textsift.state.chunks import in_chunks, keyed

STATE = Partition("state", 0)


def records(offset, number, limit=1_000_000, **changes):
    entry = Entry(
        (0, number), f"feedback:0:{number}", number, 0, Feedback(f"f{number}", "spam", "a text", "ham"), **changes
    )
    sent = [keyed("state", "g", entry.state_key, *chunk) for chunk in enumerate(in_chunks(entry.to_bytes(), limit))]
    return [Record(STATE, offset + index, each.key, each.value) for index, each in enumerate(sent)]


def test_a_view_of_some_ids_follows_those_and_does_not_grow_with_the_archive():
    whole, narrow = StateView("g"), StateView("g", ids={"f7", "f8"})
    for number in range(1000):
        whole.add(records(number, number))
        narrow.add(records(number, number))
    assert len(narrow._assembly.sizes) == len(narrow.state().stored) == 2
    for record in records(1000, 7, limit=100, outcome=UNDONE):  # in several chunks, which come one by one
        whole.add([record])
        narrow.add([record])
    assert [(entry.feedback.id, entry.outcome) for entry in narrow.state().archive] == [("f7", UNDONE), ("f8", None)]
    assert list(narrow.state().archive) == list(whole.state().archive)[7:9]
    assert len(whole.state().archive.entries) == 1000 and narrow.reached == {STATE: record.offset + 1}
