import importlib
import os
import random
import time


class RoundTrip:
    def run(self, params: dict[str, str]) -> dict[str, float]:
        serialiser = importlib.import_module(params["serialiser"])
        # Every cell of a repetition gets the same seed, so the serialisers see the same data.
        numbers = random.Random(os.environ["TRIAL_SEED"])
        records = [
            {"id": number, "name": f"item {number}", "weight": numbers.random()}
            for number in range(int(params["records"]))  # the values of axes are always text
        ]

        started = time.perf_counter()
        packed = serialiser.dumps(records)
        unpacked = serialiser.loads(packed)
        elapsed_s = time.perf_counter() - started

        if unpacked != records:
            raise ValueError("the records changed on the way")  # fails the trial, with this reason
        return {"round_trip_s": elapsed_s, "bytes": len(packed)}
