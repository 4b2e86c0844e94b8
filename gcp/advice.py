"""Google's advice on Spot VMs. Each question is asked once, and any failure is a `CloudError`."""

from datetime import datetime
from statistics import fmean
from typing import Any

from gcp import clients
from gcp.errors import CloudError, Kind
from gcp.retries import REQUEST_TIMEOUT_S, classified

_SPOT = {"scheduling": {"provisioning_model": "SPOT"}}
_RECENT_RECORDS = 7


class SpotAdvice:
    def __init__(self, project: str) -> None:
        self._project = project
        with classified():
            self._client = clients.compute_client("AdviceClient")

    def price(self, region: str, machine_type: str, now: float) -> tuple[float, float] | None:
        """The date from which the current price holds, and that price in dollars an hour."""
        records = self._history(region, machine_type, "PRICE").price_history
        begun = [record for record in records if _start(record, now) <= now]
        if not begun:
            return None
        latest = max(begun, key=lambda record: _start(record, now))
        money = latest.list_price
        if money.currency_code not in ("USD", ""):
            return None
        return _start(latest, now), round(money.units + money.nanos / 1e9, 9)

    def preempted_share(self, region: str, zone: str, machine_type: str) -> float | None:
        """Of the Spot VMs that stopped lately, the share that were preempted."""
        where = {"location_policy": {"location": f"zones/{zone}"}}
        records = self._history(region, machine_type, "PREEMPTION", **where).preemption_history
        recent = sorted(records, key=_start)[-_RECENT_RECORDS:]
        return fmean(record.preemption_rate for record in recent) if recent else None

    def obtainability(self, region: str, zone: str, machine_type: str, size: int) -> float | None:
        """The chance of getting so many Spot VMs."""
        selections = {"only": {"machine_types": [machine_type]}}
        question = {
            "size": size,
            "instance_properties": _SPOT,
            "instance_flexibility_policy": {"instance_selections": selections},
            "distribution_policy": {"target_shape": "ANY", "zones": [{"zone": f"zones/{zone}"}]},
        }
        reply = self._ask("capacity", region, capacity_advice_request_resource=question)
        scores = (each.scores for each in reply.recommendations)
        return next((score.obtainability for score in scores if "obtainability" in score), None)

    def _history(self, region: str, machine_type: str, kind: str, **more: object) -> Any:
        properties = {"machine_type": machine_type, **_SPOT}
        question = {"types": [kind], "instance_properties": properties, **more}
        return self._ask("capacity_history", region, capacity_history_request_resource=question)

    def _ask(self, method: str, region: str, **body: object) -> Any:
        from google.protobuf.json_format import ParseError

        request = {"project": self._project, "region": region, **body}
        try:
            with classified():
                return getattr(self._client, method)(request, retry=None, timeout=REQUEST_TIMEOUT_S)
        except (ParseError, UnicodeDecodeError) as error:
            raise CloudError(Kind.INVALID, f"Google's advice cannot be read: {error}") from error


def _start(record: Any, default: float = 0.0) -> float:
    try:
        return datetime.fromisoformat(record.interval.start_time).timestamp()
    except ValueError:
        return default
