from random import Random

import pytest

from dispatcher.analysis.result import analyse
from dispatcher.config.model import Revision
from dispatcher.names import fitted, readable, short_commit
from dispatcher.reporting.markdown import render_markdown
from dispatcher.reporting.terminal.opening import table_text
from dispatcher.reporting.text.verdicts import verdict_lines
from dispatcher.reporting.wording import commit_lines
from tests.reporting.runs import auto, blocks, noisy, run_of

COMMIT = "2f7ea32c01d4" + "5b" * 14


def test_only_a_whole_commit_id_is_shortened():
    assert short_commit(f"{COMMIT}^...{COMMIT}") == "2f7ea32c01d4^...2f7ea32c01d4"
    assert short_commit(f"build 1 revision={COMMIT} cc=a") == "build 1 revision=2f7ea32c01d4 cc=a"
    assert short_commit(f"revision={COMMIT}") == "revision=2f7ea32c01d4"
    for other in ("1" * 40, f"data/{COMMIT}", f"{COMMIT}.bin", COMMIT + "0"):
        assert short_commit(other) == other


def test_a_package_or_file_is_kept_only_to_tell_namesakes_apart():
    expected = {
        "BenchmarkNew/big (github.com/a/semver/v3) ns/op": "BenchmarkNew/big ns/op",
        "BenchmarkParse (github.com/a/b/json) ns/op": "BenchmarkParse (json) ns/op",
        "BenchmarkParse (github.com/a/b/xml/v2) ns/op": "BenchmarkParse (xml/v2) ns/op",
        "BenchmarkParse (github.com/a/b/yaml/v2) ns/op": "BenchmarkParse (yaml/v2) ns/op",
        "tests/test_a.py::test_x[1] ns/op": "test_x[1] ns/op",
        "tests/test_a.py::test_y ns/op": "test_a.py::test_y ns/op",
        "tests/test_b.py::test_y ns/op": "test_b.py::test_y ns/op",
        "org.example.Sort.quick ns/op": "Sort.quick ns/op",
        "sort::quick ns/op": "sort::quick ns/op",
        "wall_s": "wall_s",
    }
    assert readable(expected) == expected


def test_a_cut_keeps_the_parts_that_differ():
    form = "BenchmarkValidateConstraints/{}/with_metadata_and_more/size={}/and_a_long_tail ns/op"
    parts = [(kind, size) for kind in ("strict", "loose") for size in ("10", "1000")]
    for name, own in zip(fitted([form.format(*p) for p in parts], 36), parts, strict=True):
        assert len(name) <= 36 and "#" not in name and all(part in name for part in own)


@pytest.mark.parametrize("seed", range(20))
def test_names_that_are_cut_fit_and_stay_distinct(seed):
    random = Random(seed)
    words, width = ["Parse", "/", "x" * 30, "=", "10", "100", " ", "é"], random.randint(6, 50)
    names = list({"".join(random.choices(words, k=random.randint(1, 25))) for _ in range(20)})
    short = fitted(names, width)
    assert len(set(short)) == len(names) and max(map(len, short)) <= width
    assert all(a == b for a, b in zip(names, short, strict=True) if len(a) <= width)


def test_views_have_whole_benchmarks_without_their_package_and_short_commits():
    names = [f"BenchmarkValidateTheConstraints/{n}/with_metadata_and_a_long_tail" for n in "ab"]
    metrics = [f"{name} (github.com/a/semver/v3) ns/op" for name in names]
    pairs = [[dict.fromkeys(metrics, value) for value in pair] for pair in noisy(1.5, 20)]
    rule = auto(gate=True, harness=True)
    analysis = analyse(run_of(blocks(pairs, variant=COMMIT), harness="go", **rule))
    views = (
        table_text(analysis, 100, wraps_names=False),
        *verdict_lines(analysis)[-1:],
        render_markdown(analysis),
    )
    for text in views:
        assert all(f"{name} ns/op" in text for name in names)
        assert COMMIT[:12] in text and COMMIT not in text and "semver" not in text
    assert {test.metric for test in analysis.comparisons} == set(metrics)
    assert commit_lines({COMMIT: Revision(commit=COMMIT, subject="Hi")}) == ["2f7ea32c01d4 Hi"]
