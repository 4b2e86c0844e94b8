"""Settles how variants are compared: the baseline, and all that `trials: auto` needs."""

from dispatcher.config.cells import Cells
from dispatcher.config.draft import Draft
from dispatcher.config.findings import choose_from, clipped, quoted
from dispatcher.config.model import DEFAULT_MAX_TRIALS, DEFAULT_THRESHOLD
from dispatcher.config.variants import axes_in, variant_of

_FIXED = "or give `trials` a number"
_NOT_WITH_AUTO = {
    "snapshot": "is for long campaigns, whose noise pairing does not cancel",
    "checkpoint": "would carry half a pair to another machine",
}


def resolve_comparisons(draft: Draft, cells: Cells) -> None:
    values = draft.values
    if not draft.sound("compare", "baseline", "trials"):
        return
    compare, baseline = values["compare"], values.get("baseline")
    axes, variants = axes_in(compare), cells.variants
    if isinstance(baseline, dict) and axes and baseline.keys() == set(axes):
        baseline = values["baseline"] = variant_of(compare, baseline)
    if isinstance(baseline, dict) or (len(axes) > 1 and baseline not in (None, *variants)):
        example = ", ".join(f"{axis}: {clipped(cells[0][axis])}" for axis in axes)
        remedy = f"give one value of each axis in `compare`, as in `baseline: {{{example}}}`"
        problem = (
            f"{quoted(baseline)} is no variant" if isinstance(baseline, str) else "is no variant"
        )
        draft.add("baseline", problem, remedy if axes else "add an axis to `matrix`")
    elif baseline is not None and baseline not in variants:
        remedy = choose_from(baseline, variants) if variants else "add an axis to `matrix`"
        draft.add("baseline", f"{quoted(baseline)} is no value of {compare or 'any axis'}", remedy)
    elif values.get("trials") != "auto":
        _check_fixed(draft)
        _warn_if_nothing_is_compared(draft, cells)
    elif len(variants) < 2:
        remedy = f"give {f'`{axes[0]}`' if axes else 'an axis'} two values or more, {_FIXED}"
        draft.add("trials", "`auto` has no variants to compare", remedy)
    else:
        values.setdefault("baseline", variants[0])
        values.setdefault("max_trials", DEFAULT_MAX_TRIALS)
        values.setdefault("threshold", DEFAULT_THRESHOLD)
        _check_auto(draft, cells)


def _check_fixed(draft: Draft) -> None:
    if draft.values.get("gate"):
        draft.add("gate", "needs `trials: auto`", "set `trials: auto`, or remove `gate`")
    for key in ("max_trials", "min_trials", "precision", "threshold"):
        if draft.values.pop(key, None) is not None:
            draft.warn(key, "has no effect without `trials: auto`")
    metrics = draft.values.get("metrics", {}).values()
    if any(isinstance(each, dict) and "threshold" in each for each in metrics):
        draft.warn("metrics", "a threshold has no effect without `trials: auto`")


def _warn_if_nothing_is_compared(draft: Draft, cells: Cells) -> None:
    values, compare = draft.values, draft.values["compare"]
    if not values.get("include") or isinstance(compare, tuple) or len(cells.variants) < 2:
        return
    if all(len(members) < 2 for members in cells.combinations):
        first = cells[0]
        other = next(a for a in cells.axes if a != compare and len(cells.values(a)) > 1)
        example = f"{{name: {first[compare]}, env: {{{other}: {first[other]}}}}}"
        draft.warn(
            "include",
            f"no two values of {compare} agree on the other axes, so nothing will be compared; "
            f"use named values, as in `matrix: {{{compare}: [{clipped(example)}, ...]}}`",
        )


def _check_auto(draft: Draft, cells: Cells) -> None:
    values = draft.values
    for key, why in _NOT_WITH_AUTO.items():
        if values.get(key):
            draft.add(
                key, f"cannot be combined with `trials: auto`: it {why}", f"remove it, {_FIXED}"
            )
    if (least := values.get("min_trials")) and least > values["max_trials"]:
        problem = f"is above `max_trials`, which is {values['max_trials']}, so no gate could pass"
        draft.add("min_trials", problem, "lower it, or raise `max_trials`")
    named = {key for key, way in values.get("metrics", {}).items() if way != "ignore"} - {"wall_s"}
    has_metrics = named or not draft.lacks("measure", "harness", "worker", "instrument")
    if "max_total_time" in values and not has_metrics:
        problem = "leaves `trials: auto` nothing to decide, since every trial takes that long"
        draft.add("max_total_time", problem, "add a `measure`, or use `timeout`")
    if not (values.get("include") or values.get("exclude")):
        return
    compare, baseline = values["compare"], values["baseline"]
    for members in cells.combinations:
        variants = [variant_of(compare, cells[cell]) for cell in members]
        if baseline in variants and len(variants) > 1:
            continue
        first = cells[members[0]]
        others = (f"{axis}={first[axis]}" for axis in first if axis not in axes_in(compare))
        lacking = "another variant" if baseline in variants else f"the baseline {quoted(baseline)}"
        draft.add(
            "trials",
            f"`auto` runs pairs, and the combination {clipped(' '.join(others))} lacks {lacking}",
            f"add that cell or exclude the whole combination, {_FIXED}"
            + "; a variant carries variables of its own as `{name: a, env: {X: 1}}`"
            * bool(values.get("include")),
        )
        return
