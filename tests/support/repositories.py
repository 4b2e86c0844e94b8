"""Real git repositories, made without the user's own settings."""

import os
import subprocess


class Repo:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *arguments):
        who = ["-c", "user.name=a", "-c", "user.email=a@example.invalid"]
        command = ["git", *who, "-c", "protocol.file.allow=always", *map(str, arguments)]
        environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        output = subprocess.check_output(command, cwd=self.path, env=environment, text=True)
        return output.strip()

    def commit(self, subject, **files):
        for name, content in files.items():
            (self.path / name).write_text(str(content))
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")
