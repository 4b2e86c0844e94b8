"""Real git repositories, made without the user's own settings."""

import contextlib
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


def files_in(folder):
    """The content of each file and the target of each link, outside `.git`."""
    return {
        str(path.relative_to(folder)): path.readlink() if path.is_symlink() else path.read_bytes()
        for path in folder.rglob("*")
        if ".git" not in path.parts and (path.is_symlink() or path.is_file())
    }


@contextlib.contextmanager
def untouched(folder):
    def dates():
        return {path: path.lstat().st_mtime_ns for path in (folder, *folder.rglob("*"))}

    before = dates()
    yield
    assert dates().items() ^ before.items() == set()
