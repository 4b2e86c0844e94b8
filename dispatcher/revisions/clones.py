"""The clone that a command is typed in: its top folder, and the branch that changes go to."""

from collections.abc import Mapping
from pathlib import Path

from dispatcher.revisions.command import Git, GitError, environment_for
from dispatcher.revisions.git import Repository

# A pull request's target in GitHub Actions, GitLab, Bitbucket, Buildkite and Jenkins.
_TARGETS = (
    "GITHUB_BASE_REF",
    "CI_MERGE_REQUEST_TARGET_BRANCH_NAME",
    "BITBUCKET_PR_DESTINATION_BRANCH",
    "BUILDKITE_PULL_REQUEST_BASE_BRANCH",
    "CHANGE_TARGET",
    "CI_DEFAULT_BRANCH",
)
_USUAL = ("main", "master", "trunk", "develop")


def clone_around(folder: Path, environment: Mapping[str, str]) -> Repository:
    """Its `folder` is the top of the working tree."""
    git = Git(folder, environment_for(str(folder), environment, True), str(folder))
    try:
        top = git.with_variables(LC_ALL="C")("rev-parse", "--show-toplevel").removesuffix("\n")
    except GitError as error:
        if "not a git repository" not in error.problem:
            raise
        problem = f"{folder} is not in a git repository"
        raise GitError(problem, "run this in a clone of your project") from None
    return Repository(top, environment)


def default_branch(repository: Repository, environment: Mapping[str, str]) -> str:
    """As a revision, such as `origin/main`. In the CI of a pull request, it is the target branch.

    A remote's branch comes before the local one, which may be stale or hold the change itself.
    """
    git = repository.git
    # In the clone of a fork, `upstream` is the project itself.
    order = {"upstream": 0, "origin": 1}
    remotes = sorted(git("remote").split(), key=lambda remote: order.get(remote, 2))
    refs = {*git("for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes").split()}
    heads = (
        git.ask("symbolic-ref", f"refs/remotes/{each}/HEAD").removeprefix(f"refs/remotes/{each}/")
        for each in remotes
    )
    local = [ref.removeprefix("refs/heads/") for ref in refs if ref.startswith("refs/heads/")]
    names = [*filter(None, map(environment.get, _TARGETS))][:1] or [
        *heads,
        *_USUAL,
        git.ask("config", "init.defaultBranch"),
        *(local if len(local) == 1 and not remotes else ()),
    ]
    for name in names:
        for remote in remotes:
            if f"refs/remotes/{remote}/{name}" in refs:
                return f"{remote}/{name}"
        if name in local:
            return name
    remedy = "name the revision to compare with, as in `--base main`"
    if remotes:
        remedy = f"{repository.how_to_fetch()}, or {remedy}"
    what = f"the branch {names[0]}" if len(names) == 1 else "a default branch, such as main"
    raise GitError(f"{repository.address} does not have {what}", remedy)
