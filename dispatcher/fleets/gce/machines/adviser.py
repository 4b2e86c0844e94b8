"""Asks Google about Spot VMs in the background, so that the loop never waits for an answer."""

import contextlib
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

from dispatcher.config import Experiment, machine_types_in
from dispatcher.fleets.gce.machines.machine_types import vcpus_by_name
from dispatcher.planning.advice import PRICE_PERIOD_S, Advice, AdviceByPlace
from dispatcher.planning.pools import region_of
from gcp.advice import SpotAdvice
from gcp.errors import CloudError

T = TypeVar("T")

SUPPLY_PERIOD_S = 600.0
# The first answers get this long from the question, while the run is being set up.
FIRST_ANSWER_S = 2.0
# Spot prices are near $0.01 for an hour of one vCPU. Outside these limits, the answer is a mistake.
_LEAST_VCPU_USD, _MOST_VCPU_USD = 0.0002, 5.0


class _Question(Generic[T]):
    def __init__(self, ask: Callable[[], T | None], period_s: float) -> None:
        self._ask, self._period_s = ask, period_s
        self._answer: T | None = None
        self._start()

    def latest(self) -> T | None:
        """The last answer. If that is old, the question is asked again for a later call."""
        if time.monotonic() - self._asked_at >= self._period_s and not self._thread.is_alive():
            self._start()
        return self._answer

    def settle(self) -> None:
        self._thread.join(max(0.0, self._asked_at + FIRST_ANSWER_S - time.monotonic()))

    def _start(self) -> None:
        self._asked_at = time.monotonic()
        self._thread = threading.Thread(target=self._fetch, daemon=True)
        self._thread.start()

    def _fetch(self) -> None:
        try:
            self._answer = self._ask()
        except CloudError:
            self._answer = None


class Adviser:
    def __init__(self, project: str, experiment: Experiment) -> None:
        """Sends the first questions, and returns at once."""
        self._prices: dict[tuple[str, str], _Question[tuple[float, float]]] = {}  # by region
        self._supply: dict[tuple[str, str], _Question[float]] = {}
        self._preemptions: dict[tuple[str, str], _Question[float]] = {}
        zones, types = experiment.cloud_compute_zone, machine_types_in(experiment)
        self._places = [(zone, machine) for zone in zones for machine in types]
        if experiment.preemptible_runners:
            with contextlib.suppress(CloudError):  # the set-up reports a lack of credentials
                self._ask(SpotAdvice(project), experiment)

    def settle(self) -> None:
        """Give the first answers the rest of their time, so that the first VMs follow them."""
        for questions in (self._prices, self._supply, self._preemptions):
            for question in questions.values():
                question.settle()

    def latest(self) -> AdviceByPlace:
        advice = {}
        for place in self._places:
            zone, machine = place
            price = self._prices.get((region_of(zone), machine))
            since, usd_per_hour = (price and price.latest()) or (0.0, None)
            supply, preemptions = self._supply.get(place), self._preemptions.get(place)
            advice[place] = Advice(usd_per_hour, since, _share(supply), _share(preemptions))
        return advice

    def _ask(self, google: SpotAdvice, experiment: Experiment) -> None:
        size = -(-experiment.max_instances // len(experiment.cloud_compute_zone))
        for place in self._places:
            zone, machine = place
            region = region_of(zone)
            if experiment.prices_of(machine).spot is None and (region, machine) not in self._prices:
                price = partial(_credible_price, google, region, machine)
                self._prices[region, machine] = _Question(price, PRICE_PERIOD_S)
            if len(self._places) > 1:  # or there is nothing to choose
                supply = partial(google.obtainability, region, zone, machine, size)
                self._supply[place] = _Question(supply, SUPPLY_PERIOD_S)
                preemptions = partial(google.preempted_share, region, zone, machine)
                self._preemptions[place] = _Question(preemptions, SUPPLY_PERIOD_S)


def _credible_price(google: SpotAdvice, region: str, machine: str) -> tuple[float, float] | None:
    price, vcpus = google.price(region, machine, time.time()), vcpus_by_name(machine) or 1
    return price if price and _LEAST_VCPU_USD <= price[1] / vcpus <= _MOST_VCPU_USD else None


def _share(question: _Question[float] | None) -> float | None:
    share = question.latest() if question else None
    return share if share is not None and 0 <= share <= 1 else None
