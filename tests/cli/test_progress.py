from random import Random

from dispatcher.cli.progress import headline
from dispatcher.config import Experiment
from dispatcher.fleets.choose import backend_for
from dispatcher.store.status import read_status
from tests.support.worlds import audited


def test_the_live_line_shows_comparisons_closing_and_the_widest_interval_narrowing():
    world = audited(
        matrix={"v": ["a", "b"], "ratio": ["1.0", "2.0"]},
        compare="v",
        trials="auto",
        baseline="a",
        threshold=0.001,
        max_trials=60,
        max_instances=1,
        duration_s=lambda params, _: (
            (float(params["ratio"]) if params["v"] == "b" else 1) * noise.lognormvariate(0, 0.05)
        ),
    )
    noise, backend, seen = Random(1), backend_for(Experiment(experiment="e")), []
    for done in (10, 50, 120):
        assert world.run_until(lambda: (s := read_status(world.store)) and s.trials.done >= done)  # noqa: B023
        seen.append(read_status(world.store))

    assert headline(seen[0], backend).startswith("0/2 comparisons decided, 1")
    assert headline(seen[1], backend).startswith("1/2 comparisons decided, widest interval ±")
    assert seen[2].comparisons.widest_interval < seen[1].comparisons.widest_interval
