"""What the report makes of a run whose file has grown between launches."""

from dispatcher.analysis.result import analyse
from dispatcher.reporting.stored.loading import load_run_data
from dispatcher.store import registry
from dispatcher.store.manifest import read_manifest


def test_a_new_variant_has_a_verdict_once_trials_is_raised_and_that_is_another_look(lab):
    def run(variants, trials):
        lab.write(
            matrix={"v": variants},
            baseline="1",
            trials=trials,
            command=["true"],
            measure="""echo "{\\"time_s\\": $((v * 100 + TRIAL_REPETITION))}" """,
            metrics={"time_s": "lower", "wall_s": "ignore"},
        )
        lab.run()
        store = registry.locate("lab").open()
        data = load_run_data(read_manifest(store), store, "finished")
        return data.earlier_trials, [(t.verdict, t.n_b) for t in analyse(data).comparisons]

    assert run(["1", "2"], 5) == ([], [("worse", 5)])
    assert run(["1", "2", "3"], 5) == ([], [("worse", 5), ("withheld", 5)])
    assert run(["1", "2", "3"], 11) == ([5], [("worse", 11), ("worse", 6)])
