from concurrent.futures import Future
from types import SimpleNamespace

import msgspec

from measurer.worker.relayed import link


def test_a_job_that_was_asked_for_ahead_costs_no_call_unless_it_is_stale_or_empty(monkeypatch):
    queue = ["a", "stale", "b", None, "c"]

    def call(verb):
        job, reply = queue.pop(0), Future()
        reply.set_result(job and msgspec.json.encode([job, [[]]]))
        return reply

    source = link.RelayedLink(SimpleNamespace(call=call), None, None)

    def taken(fresh_for_s):
        monkeypatch.setattr(link, "_FRESH_FOR_S", fresh_for_s)
        source.ask_ahead()
        assert source.has_jobs()
        return [job.id for job in source.take_up_to(1)], len(queue)

    assert [taken(600), taken(0), taken(600)] == [(["a"], 4), (["b"], 2), (["c"], 0)]
