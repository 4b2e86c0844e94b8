"""Stands in for a build's linkers: it runs the real one, and then records the link.

It runs as `python -IS wrapper.py FOLDER ROLE ARGUMENT...`, so it uses only the standard library.
A record names copies of the link's inputs by relative paths, so the link works in any folder.
"""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time

OUTPUT = "output"
LTO_OBJECTS = "lto"
# lld insists on this ending, and gcc would take a plain `lto-wrapper` in COMPILER_PATH for its own.
LTO_SCRIPT = "our-lto-wrapper"
GO_PACKAGES = "importcfg"

# Every worker has these, unless the run installed them.
_OF_THE_SYSTEM = re.compile(r"/(usr/(?!local/)|lib\w*/)")
# No other variable is recorded, since it may hold a secret.
_VARIABLES = re.compile(
    r"LD_RUN_PATH|GNUTARGET|LDEMULATION"
    r"|GO(ROOT|ROOT_FINAL|OS|ARCH|AMD64|ARM64|EXPERIMENT|FIPS140|_EXTLINK_ENABLED|_LDSO)"
)
_PROBE = re.compile(r"conftest|cmTC_|/CMakeFiles/|/build_script_|/_cgo_\.o$|^/dev/")
_NAMES_NO_INPUT = re.compile(r"--?(soname|h|rpath|R|dynamic-linker|plugin|m|z|e|u|sysroot)")
_NAMES_A_REPORT = re.compile(r"--?(Map|dependency-file|out-implib|reproduce)")
_RESOLUTION = "-plugin-opt=-fresolution="


class Record:
    def __init__(self, folder: str) -> None:
        self.arguments: list[str] = []
        self.files: dict[str, str] = {}  # the name of each one's copy
        self._folder = folder

    def keep(self, path: str, name: str | None = None) -> str:
        """Copy an input, since compilers delete theirs. Return its name in the record."""
        name = name or f"{len(self.files)}/{os.path.basename(path)}"
        self.files[os.path.normpath(name)] = self._copy(path)
        return name

    def save(self, linker: str, output: str, *, is_go: bool) -> None:
        record = {
            "linker": linker,
            "is_go": is_go,
            "arguments": self.arguments,
            "files": self.files,
            "variables": {k: v for k, v in os.environ.items() if _VARIABLES.fullmatch(k)},
            "output": f"{OUTPUT}/{os.path.basename(output)}",
            "result": self._copy(output),
        }
        with open(f"{self._folder}/records/{time.monotonic_ns():020}-{os.getpid()}", "w") as file:
            json.dump(record, file)

    def _copy(self, path: str) -> str:
        status = os.stat(path)
        name = f"{status.st_dev}-{status.st_ino}-{status.st_size}-{status.st_ctime_ns}"
        if not os.path.exists(copy := f"{self._folder}/files/{name}"):
            os.rename(shutil.copyfile(path, f"{copy}.{os.getpid()}"), copy)
        return name


def main(folder: str, role: str, *given: str) -> int:
    arguments = list(given)
    if role == "go":
        return _run_go(folder, arguments)
    if role == "lto":
        return _run_lto(arguments)
    lto = f"{folder}/lto-{os.getpid()}-{time.monotonic_ns()}"
    variables = {}
    if role == "go-link":
        linker = arguments.pop(0)
    else:
        linker = _linker_of_gcc(folder) if role == "gcc" else _linker_of_clang(folder, role)
    command = [linker, *arguments]
    with contextlib.suppress(OSError, ValueError):
        if theirs := next(filter(_is_lto_of_gcc, _expanded(arguments)), None):
            variables = {"MEASURE_LTO": theirs.partition("=")[2], "MEASURE_LTO_COPIES": lto}
            ours = f"-plugin-opt={folder}/{LTO_SCRIPT}"
            command[1:] = (
                _replaced(each, theirs, ours, f"{lto}.{at}") for at, each in enumerate(arguments)
            )
    # A linker that is itself a wrapper must not come back here.
    variables["COMPILER_PATH"] = _without(folder, "COMPILER_PATH")
    status = subprocess.call(command, env=os.environ | variables, close_fds=False)
    # A link that cannot be recorded has still succeeded.
    with contextlib.suppress(OSError, ValueError, IndexError):
        arguments = _expanded(arguments)
        output = _values(arguments, "-o")[-1:] or ["a.out"]
        if status == 0 and "-r" not in arguments and not _PROBE.search(os.path.abspath(*output)):
            record = Record(folder)
            if role == "go-link":
                _record_go(record, arguments)
            else:
                _record_ld(record, arguments, lto)
            record.save(os.path.abspath(linker), output[0], is_go=role == "go-link")
    return status


def files_of_the_system(arguments: list[str]) -> list[str]:
    """The inputs of a link that are not copied."""
    names = _library_names(arguments)
    libraries = (f"{folder}/{name}" for folder in _values(arguments, "-L") for name in names)
    paths = filter(os.path.isabs, (*arguments, *libraries))
    return [path for path in paths if os.path.isfile(path) and _is_of_the_system(path)]


def _linker_of_gcc(folder: str) -> str:
    """gcc has put all the folders that it would search in COMPILER_PATH."""
    chosen = re.findall(r"'-fuse-ld=(\w+)'", os.environ.get("COLLECT_GCC_OPTIONS", ""))
    name = ".".join(["ld", *chosen[-1:]])
    own = _without(folder, "COMPILER_PATH")
    places = [("real-ld", own), ("collect-ld", own), (name, own), (name, None)]
    return next(filter(None, (shutil.which(each, path=path) for each, path in places)), name)


def _linker_of_clang(folder: str, name: str) -> str:
    """Ask the clang that called us, since the answer depends on its target."""
    parent = f"/proc/{os.getppid()}"
    if "clang" in os.path.basename(os.readlink(f"{parent}/exe")):
        with open(f"{parent}/cmdline", "rb") as file:
            first, *rest = file.read().split(b"\0")[:-1]
        answer = subprocess.run(
            [first, f"-print-prog-name={name}", *rest],
            executable=os.readlink(f"{parent}/exe"),
            env=os.environ | {"COMPILER_PATH": _without(folder, "COMPILER_PATH")},
            capture_output=True,
            check=False,
        )
        name = os.fsdecode(answer.stdout).strip() or name
    return shutil.which(name) or name


def _run_go(folder: str, arguments: list[str]) -> int:
    """GOFLAGS is set this late because it would hide what `go env -w` has stored."""
    os.environ["PATH"] = _without(folder, "PATH")  # `go` may be a shim that searches it again
    if {"build", "install", "test"} & set(arguments[:3]):
        flags = subprocess.run(["go", "env", "GOFLAGS"], capture_output=True, check=False).stdout
        os.environ["GOFLAGS"] = f"-toolexec={folder}/go-tool {os.fsdecode(flags).strip()}"
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp("go", ["go", *arguments])


def _run_lto(arguments: list[str]) -> int:
    """Keep the objects that gcc compiles during a link, so that they are compiled only once."""
    command, copies = [os.environ["MEASURE_LTO"], *arguments], os.environ["MEASURE_LTO_COPIES"]
    done = subprocess.run(command, stdout=subprocess.PIPE, close_fds=False, check=False)
    with contextlib.suppress(OSError):
        os.mkdir(copies)
        for number, path in enumerate(os.fsdecode(done.stdout).splitlines()):
            shutil.copyfile(path, f"{copies}/{number:05}-{os.path.basename(path)}")
    sys.stdout.buffer.write(done.stdout)
    return done.returncode


def _record_ld(record: Record, arguments: list[str], lto: str) -> None:
    names = _library_names(arguments)
    folders = [f for f in _values(arguments, "-L") if not _is_of_the_system(f)]
    left = iter(arguments)
    for argument in left:
        option, equals, value = argument.partition("=")
        if argument == "-o" or _NAMES_A_REPORT.fullmatch(option):
            _ = equals or next(left)
        elif _NAMES_NO_INPUT.fullmatch(option):
            record.arguments += [argument] if equals else [argument, next(left)]
        elif argument.startswith("-L"):
            if (folder := argument[2:] or next(left)) in folders:
                record.arguments.append(f"-L{(copy := f'search-{folders.index(folder)}')}")
                for name in names:
                    path = f"{folder}/{name}"
                    # A copy of libx.a would be found before a libx.so that stays where it is.
                    if _is_input(path) and not _is_installed(re.sub(r"\.a$", ".so", path)):
                        record.keep(path, f"{copy}/{name}")
            record.arguments.append(f"-L{folder}")
        elif argument.startswith(_RESOLUTION):
            record.arguments.append(f"{_RESOLUTION}resolution")
        elif _is_lto_of_gcc(argument):
            record.arguments.append(f"-plugin-opt=./{LTO_SCRIPT}")
            for copy in os.listdir(lto) if os.path.isdir(lto) else ():
                record.keep(f"{lto}/{copy}", f"{LTO_OBJECTS}/{copy.replace('-', '/', 1)}")
        elif not _is_input(argument):
            is_input = _is_input(value) and not _NAMES_A_REPORT.search(value)
            record.arguments.append(f"{option}={record.keep(value)}" if is_input else argument)
        elif _is_library(argument):
            # A program names a library without a soname by this very path, and -l: keeps it.
            top = f"{len(record.files)}" + "/below" * argument.count("..")
            record.keep(argument, f"{top}/{argument}")
            record.keep(argument, f"{top}/library")  # so that each folder on the way exists
            record.arguments += [f"-L{top}", f"-l:{argument}"]
            folders.append(os.path.dirname(argument) or ".")
        else:
            record.arguments.append(record.keep(argument))
    if any(map(_is_library, record.files)):
        rpaths = (*_values(arguments, "-rpath"), *_values(arguments, "-rpath-link"))
        _record_needed(record, [*rpaths, *folders])


def _record_needed(record: Record, searched: list[str]) -> None:
    """The linker also reads the libraries that other libraries need."""
    for paths in searched:
        for folder in filter(os.path.isdir, paths.removeprefix("=").split(":")):
            for name in filter(_is_library, os.listdir(folder)):
                if _is_input(f"{folder}/{name}"):
                    record.keep(f"{folder}/{name}", f"needed/{name}")
    record.arguments[:0] = ["-rpath-link", "needed"]


def _record_go(record: Record, arguments: list[str]) -> None:
    *options, package = arguments
    left = iter(options)
    for option in left:
        if option == "-o":
            next(left)
        elif option == "-importcfg":
            with open(path := next(left)) as file:
                lines = file.read().splitlines()
            for at, line in enumerate(lines):
                if line.startswith("packagefile "):
                    name, _, archive = line.partition("=")
                    lines[at] = f"{name}={record.keep(archive)}"
            with open(f"{path}.recorded", "w") as file:
                file.writelines(f"{line}\n" for line in lines)
            record.arguments += [option, record.keep(file.name, GO_PACKAGES)]
        else:
            record.arguments.append(option)
    record.arguments.append(record.keep(package))


def _expanded(arguments: list[str]) -> list[str]:
    expanded = []
    for argument in arguments:
        if argument.startswith("@") and os.path.isfile(argument[1:]):
            with open(argument[1:]) as file:
                expanded += _expanded(shlex.split(file.read()))
        else:
            expanded.append(argument)
    return expanded


def _replaced(argument: str, old: str, new: str, copy: str) -> str:
    """Also inside a response file, in a copy of it."""
    if not (argument.startswith("@") and os.path.isfile(argument[1:])):
        return new if argument == old else argument
    with open(argument[1:]) as original, open(copy, "w") as file:
        file.write(original.read().replace(old, new))
    return f"@{copy}"


def _values(arguments: list[str], option: str) -> list[str]:
    """Both `-L x` and `-Lx`, but `-o` only in the first form."""
    return [
        argument[len(option) :] or following
        for argument, following in zip(arguments, [*arguments[1:], ""], strict=False)
        if (argument == option if option == "-o" else argument.startswith(option))
    ]


def _library_names(arguments: list[str]) -> list[str]:
    return [
        file
        for name in _values(arguments, "-l")
        for file in ([name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"])
    ]


def _is_lto_of_gcc(argument: str) -> bool:
    return argument.startswith("-plugin-opt=") and argument.endswith("/lto-wrapper")


def _is_library(path: str) -> bool:
    return bool(re.search(r"\.so(\.\d+)*$", path))


def _is_input(path: str) -> bool:
    return os.path.isfile(path) and not _is_of_the_system(path) and not _is_installed(path)


def _is_installed(path: str) -> bool:
    """A shared library from before the build, which a worker needs anyway to run the program."""
    is_outside = os.path.isabs(path) and "/measure-build-" not in os.path.realpath(path)
    is_old = os.path.isfile(path) and os.stat(path).st_ctime < os.stat(__file__).st_mtime
    return is_outside and is_old and _is_library(path)


def _is_of_the_system(path: str) -> bool:
    return bool(_OF_THE_SYSTEM.match(f"{os.path.realpath(path)}/"))


def _without(folder: str, variable: str) -> str:
    paths = os.environ.get(variable, "").split(":")
    return ":".join(path for path in paths if not path.startswith(folder))


if __name__ == "__main__":
    try:
        code = main(*sys.argv[1:])
    except FileNotFoundError as error:
        sys.exit(f"cannot find {error.filename!r}")
    sys.exit(128 - code if code < 0 else code)
