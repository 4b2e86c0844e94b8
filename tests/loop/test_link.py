from dispatcher.loop.workers.link import Steering, WorkerLink
from measurer.shared.messages import Abandoned, Heartbeat, Running
from measurer.shared.results import Host

EVENTS = tuple(Abandoned(task=f"t{n}", attempt="1-a", cause="stopped") for n in range(3))


def beat(sequence, first=0, last=0, **fields):
    fields |= {"first_event": first, "events": EVENTS[first:last]}
    return Heartbeat(worker="w", host=Host(name="vm"), sequence=sequence, slots=1, **fields)


def link():
    return WorkerLink(beat(0), term=7, now=0.0)


def test_each_event_is_passed_on_once_however_often_it_comes():
    it = link()
    got = [it.receive(each, 0.0) for each in (beat(2, 0, 2), beat(1, 0, 1), beat(3, 1, 3))]
    assert got == [EVENTS[:2], (), EVENTS[2:]]


def test_events_after_a_gap_wait_until_they_are_sent_again():
    it = link()
    assert it.receive(beat(2, 1, 2), 0.0) == ()
    assert it.orders(0.0, 1.0).resend
    assert it.receive(beat(3, 0, 2), 0.0) == EVENTS[:2]


def test_events_are_acknowledged_only_after_the_commit():
    it = link()
    it.receive(beat(1, 0, 2), 0.0)
    assert it.orders(0.0, 1.0).acknowledged == 0
    it.acknowledge()
    assert it.orders(0.0, 1.0).acknowledged == 2


def test_a_silent_worker_is_sent_nothing_more():
    it = link()
    assert it.orders(1.0, 1.0)
    assert it.orders(60.0, 1.0) is None


def test_drained_means_obeyed_empty_and_stored():
    it = link()
    earlier = it.orders(0.0, 1.0).stamp
    it.steer(Steering(drain=True))
    stamp = it.orders(0.0, 1.0).stamp
    busy = (Running(task="t0", attempt="1-a"),)
    for heartbeat in (
        beat(1, obeyed=earlier),
        beat(2, obeyed=stamp, running=busy),
        beat(3, obeyed=stamp, jobs=("job",)),
        beat(4, 0, 1, obeyed=stamp),
    ):
        it.receive(heartbeat, 0.0)
        assert not it.is_drained
    it.acknowledge()
    assert it.is_drained
