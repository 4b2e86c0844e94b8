"""Models of other autoscalers' rules, at their default settings. None of the projects is run.

Each is a generator that acts on the cluster, and then yields how long it sleeps. A free slot takes
a waiting trial at once, so nothing waits while a slot is free.
"""

import math
from collections import deque
from functools import partial
from math import ceil

from benchmarks.scaling.cluster import Autoscaler, Cluster, Node, Rule, Sleep
from benchmarks.scaling.workloads import MAX_VMS, SLOTS


def fuzzbench(cluster: Cluster, *, repaired: bool) -> Rule:
    """As written it counts only the waiting trials, one VM for each."""
    while True:
        size = _vms_for(cluster.waiting + cluster.running) if repaired else cluster.waiting
        yield Sleep(30, until_change=not cluster.resize(max(1, size)))


def dask(cluster: Cluster) -> Rule:
    average_s: float | None = None
    longest_s, counted = 0.0, 0
    marks: dict[Node, int] = {}
    while True:
        for seconds in cluster.ended_s[counted:]:
            average_s = seconds if average_s is None else (average_s + seconds) / 2
        counted = len(cluster.ended_s)
        if average_s is None:
            starts = (since for node in cluster.nodes for since in node.running.values())
            longest_s = max(longest_s, cluster.now - min(starts, default=cluster.now))
        tasks = cluster.waiting + cluster.running
        cpus = min(ceil(tasks * (average_s or 2 * longest_s or 0.5) / 5), tasks)
        has_workers = any(node.ready for node in cluster.nodes)
        target = min(MAX_VMS, _vms_for(cpus) if has_workers else max(1, cpus))

        surplus = len(cluster.nodes) - target
        added = cluster.add(-surplus)
        spare = (
            [node for node in reversed(cluster.nodes) if not node.running] if surplus > 0 else []
        )
        marks = {node: marks.get(node, 0) + 1 for node in spare[:surplus]}
        for node in [node for node, count in marks.items() if count >= 3]:
            cluster.remove(node)
        is_guess_growing = average_s is None and has_workers and cpus < tasks
        yield Sleep(1, until_change=not (added or marks or is_guess_growing))


def ray(cluster: Cluster) -> Rule:
    """A request is granted before the next poll, as in the simulation, so none is outstanding."""
    while True:
        for node in [node for node in cluster.nodes if cluster.now - node.idle_since >= 300]:
            cluster.remove(node)
        unmet = _vms_for(cluster.waiting + cluster.running) - len(cluster.nodes)
        added = cluster.add(min(unmet, 10, max(1, len(cluster.nodes))))
        yield Sleep(5, until_change=not added and not _empty(cluster))


def keda(cluster: Cluster, *, tuned: bool) -> Rule:
    """KEDA switches the pool on and off, and a horizontal pod autoscaler sizes it."""
    target = SLOTS if tuned else 5
    replicas, active_at = 0, 0.0
    advice: deque[int] = deque(maxlen=300 // 15)
    while True:
        metric = cluster.waiting + (cluster.running if tuned else 0)
        if replicas:
            is_near = abs(metric / (target * replicas) - 1) <= 0.1
            advice.append(replicas if is_near else ceil(metric / target))
            most = max(2 * replicas, replicas + 4 if tuned else 4)
            wanted = min(advice[-1], most) if advice[-1] > replicas else min(max(advice), replicas)
            replicas = max(1, min(wanted, MAX_VMS))
        if cluster.now % 30 == 0:
            if metric:
                replicas, active_at = max(1, replicas), cluster.now
            elif cluster.now - active_at >= 300:
                replicas = 0
        cluster.resize(replicas)
        yield Sleep(15)


def cluster_autoscaler(cluster: Cluster) -> Rule:
    grown_at = -math.inf
    unneeded_since: dict[Node, float] = {}
    draining: tuple[Node, float] | None = None
    while True:
        now = cluster.now
        if cluster.add(_unplaced_vms(cluster)):
            grown_at = now
        if draining and (draining[0].gone or not draining[0].running or now >= draining[1]):
            cluster.remove(draining[0])
            draining = None
        unneeded = _removable(cluster, busy_slots=ceil(SLOTS / 2) - 1)
        unneeded_since = {node: unneeded_since.get(node, now) for node in unneeded}
        due = [node for node, since in unneeded_since.items() if now - max(since, grown_at) >= 600]
        for node in due[: 10 - bool(draining)]:
            if not node.running:
                cluster.remove(node)
            elif draining is None:
                node.cordoned, draining = True, (node, now + 600)
        yield Sleep(10, until_change=not (unneeded or draining or grown_at == now))


def karpenter(cluster: Cluster, *, when_empty: bool) -> Rule:
    """There is one machine type, so it never has a cheaper node to replace one with."""
    busy_slots = 0 if when_empty else SLOTS
    chosen: list[Node] = []
    due_at = 0.0
    was_pending = False
    while True:
        # A batch closes after a second of quiet.
        is_pending = _unplaced_vms(cluster) > 0 and len(cluster.nodes) < MAX_VMS
        if is_pending and was_pending:
            cluster.add(_unplaced_vms(cluster))
        was_pending = is_pending and not was_pending

        removable = _removable(cluster, busy_slots)
        if chosen and cluster.now >= due_at:
            for node in (node for node in chosen if node in removable):
                cluster.remove(node)
            # After a disruption it looks again at once.
            chosen, removable = [], _removable(cluster, busy_slots)
        if not chosen and (cluster.now == due_at or cluster.now % 10 == 0):
            candidates = [node for node in removable if not node.running] or removable
            chosen, due_at = candidates[: ceil(0.1 * len(cluster.nodes))], cluster.now + 15
        yield Sleep(1, until_change=not (is_pending or chosen or removable))


def release_when_idle(cluster: Cluster) -> Rule:
    """No project's rule: a slot for every trial, and no idle VM. Both engines can run it."""
    while True:
        for node in _empty(cluster):
            cluster.remove(node)
        cluster.add(_unplaced_vms(cluster))
        yield Sleep(1, until_change=True)


def _vms_for(trials: int) -> int:
    return ceil(trials / SLOTS)


def _empty(cluster: Cluster) -> list[Node]:
    return [node for node in cluster.nodes if node.ready and not node.running]


def _unplaced_vms(cluster: Cluster) -> int:
    return _vms_for(cluster.waiting) - sum(not node.ready for node in cluster.nodes)


def _removable(cluster: Cluster, busy_slots: int) -> list[Node]:
    """The nodes no busier than this whose trials all fit on the others, emptiest first."""
    if cluster.waiting:
        return []
    nodes = [node for node in cluster.nodes if node.ready and not node.cordoned]
    # Each takes its free slots away, and its trials fill others.
    count = sum(node.free for node in nodes) // SLOTS
    nodes.sort(key=lambda node: (len(node.running), -node.created_at))
    return [node for node in nodes[:count] if len(node.running) <= busy_slots]


BASELINES: dict[str, Autoscaler] = {
    "fuzzbench": partial(fuzzbench, repaired=False),
    "fuzzbench-repaired": partial(fuzzbench, repaired=True),
    "dask": dask,
    "ray": ray,
    "keda": partial(keda, tuned=False),
    "keda-tuned": partial(keda, tuned=True),
    "cluster-autoscaler": cluster_autoscaler,
    "karpenter": partial(karpenter, when_empty=False),
    "karpenter-when-empty": partial(karpenter, when_empty=True),
}
