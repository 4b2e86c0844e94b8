from dispatcher.loop.publisher import LONGEST_GAP_S
from dispatcher.store.status import read_status
from tests.loop.parts import Parts


def published(parts, now):
    parts.publisher.publish(now, "running", "", None)
    return read_status(parts.driver.store)


def test_a_trial_shows_only_once_its_start_is_committed():
    parts = Parts(trials=2)
    parts.busy_vm()
    assert published(parts, 2.0).trials.running == 0
    parts.ledger.commit()
    parts.publisher.note_committed()
    assert published(parts, 4.0).trials.running == 1


def test_a_status_with_no_news_is_written_seldom():
    parts, writes = Parts(trials=1), []
    parts.driver.store.write = lambda *arguments: writes.append(arguments)
    for second in range(int(2 * LONGEST_GAP_S)):
        parts.publisher.publish(second, "running", "", None)
    assert len(writes) == 2


def test_a_worker_that_was_paused_on_its_vm_is_the_reason():
    parts = Parts(trials=1)
    parts.beat(parts.add(), paused=True, obeyed=(parts.ledger.term, 1))
    assert "1 worker paused by `measure-worker pause`" in published(parts, 2.0).reason
