"""Stands in for gcloud: it records its arguments, and keeps a project in a JSON file.

It knows only the commands and flags listed here, which were taken from Google's reference.
"""

import json
import os
import sys

POLICY = {
    "get-iam-policy": {"flatten", "format"},
    "add-iam-policy-binding": {"member", "role", "condition"},
}
BUCKET_FLAGS = {"location", "uniform-bucket-level-access", "soft-delete-duration"}
# For each group: the API that it needs, the flags that name a resource, and each verb's flags.
GROUPS = {
    "services": (None, set(), {"list": {"enabled", "format"}, "enable": set()}),
    "auth": (None, set(), {"configure-docker": set()}),
    "projects": (None, set(), {"describe": {"format"}, **POLICY}),
    "storage buckets": (None, set(), {"describe": set(), "create": BUCKET_FLAGS, **POLICY}),
    "artifacts repositories": (
        "artifactregistry",
        {"location", "project"},
        {"describe": set(), "create": {"repository-format"}, **POLICY},
    ),
    "iam service-accounts": ("iam", set(), {"describe": set(), "create": set(), **POLICY}),
}


def answer(state, words):
    group = next(group for group in GROUPS if words[: len(group.split())] == group.split())
    verb, *rest = words[len(group.split()) :]
    flags = dict(word[2:].partition("=")[::2] for word in rest if word.startswith("--"))
    (name,) = [word for word in rest if not word.startswith("--")] or [None]
    api, naming, verbs = GROUPS[group]
    project = os.environ["CLOUDSDK_CORE_PROJECT"]
    assert flags.keys() == verbs[verb] | naming, words
    assert not sys.stdin.read(), "gcloud would eat the rest of a piped script"
    assert api is None or f"{api}.googleapis.com" in state["apis"], f"{api} is disabled"
    if verb == "list":
        print(*state["apis"], sep="\n")
    elif verb == "enable":
        state["apis"].append(name)
    elif verb == "configure-docker":
        with open(os.path.join(os.environ["DOCKER_CONFIG"], "config.json"), "w") as file:
            json.dump({"credHelpers": {name: "gcloud"}}, file)
    elif verb == "create":
        name += f"@{project}.iam.gserviceaccount.com" if api == "iam" else ""
        assert name not in state["made"] and name not in state["taken"], f"{name} exists"
        state["made"].append(name)
    elif name != project and name not in state["made"]:
        sys.exit(f"{name} does not exist")
    elif verb == "describe":
        print(123456)
    elif verb == "get-iam-policy":
        for resource, role, member, condition in state["bindings"]:
            if resource == name:
                print(role, member, condition.partition(",")[0].partition("=")[2], sep="\t")
    elif state["lag"]:
        state["lag"] -= 1
        sys.exit(f"{flags['member']} does not exist")
    else:
        assert flags["member"].removeprefix("serviceAccount:") in state["made"]
        state["bindings"].append([name, flags["role"], flags["member"], flags["condition"]])


if __name__ == "__main__":
    with open(os.environ["STAND_IN_STATE"]) as stored:
        kept = json.load(stored)
    kept["calls"].append(sys.argv[1:])
    try:
        answer(kept, sys.argv[1:])
    finally:
        with open(os.environ["STAND_IN_STATE"], "w") as stored:
            json.dump(kept, stored)
