"""A small project for each kind of suite. Its `wait` is the benchmark that a test slows down."""

import importlib.metadata
import os
import zipfile
from pathlib import Path

from packaging.requirements import Requirement

from tests.examples.running import needs

CRATES = Path("/usr/share/cargo/registry")
OFFLINE = {
    "GOPROXY": "off",
    "GOTOOLCHAIN": "local",
    "GOTELEMETRY": "off",
    "CARGO_NET_OFFLINE": "true",
    "RUSTC_BOOTSTRAP": "1",  # for #[bench]
    "PIP_NO_INDEX": "1",
    "PIP_CONFIG_FILE": os.devnull,
    "PIP_COMPILE": "0",
}


NEEDS = {
    "go": needs("go"),
    "cargo": needs("cargo"),
    "pytest": needs("python3"),
    "google-benchmark": needs("cmake", "g++", "/usr/include/benchmark/benchmark.h"),
}

GO = {
    "go.mod": "module example.com/shop\n\ngo 1.19\n",
    "queue/work.go": """package queue

import "time"

// The cost.
const cost = 1

func Wait() { time.Sleep(cost * 10 * time.Millisecond) }
""",
    "queue/work_test.go": """package queue

import "testing"

var kept []byte

func BenchmarkWait(b *testing.B) {
	for i := 0; i < b.N; i++ {
		Wait()
		// Or the runtime's own few allocations would double allocs/op now and then.
		for n := 0; n < 100; n++ {
			kept = make([]byte, 64)
		}
	}
}
""",
}

CARGO = {
    ".gitignore": "Cargo.lock\n",
    "Cargo.toml": '[workspace]\nmembers = ["queue"]\nresolver = "2"\n',
    "queue/Cargo.toml": '[package]\nname = "queue"\nversion = "0.1.0"\nedition = "2021"\n',
    # libtest repeats its measuring for up to 3 s, unless the later samples are the slower.
    "queue/src/lib.rs": """use std::time::{Duration, Instant};

// The cost.
const COST: u32 = 1;

pub fn wait(first: Instant) {
    std::thread::sleep((Duration::from_micros(500) + first.elapsed() / 40_000) * COST)
}
""",
    "queue/benches/speed.rs": """#![feature(test)]
extern crate test;

#[bench]
fn wait(b: &mut test::Bencher) {
    let first = std::time::Instant::now();
    b.iter(|| queue::wait(first))
}
""",
}

BUILD_SYSTEM = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
# As setuptools does it, but with nothing to download.
BACKEND = """
import os, zipfile

def build_editable(folder, config_settings=None, metadata_directory=None):
    files = dict(
        METADATA="Metadata-Version: 2.1\\nName: {name}\\nVersion: 1\\n" + {needs!r},
        WHEEL="Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
        RECORD="",
    )
    with zipfile.ZipFile(folder + "/{name}-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("{name}.pth", os.path.abspath("src"))
        for each, text in files.items():
            wheel.writestr("{name}-1.dist-info/" + each, text)
    return "{name}-1-py3-none-any.whl"

build_wheel = build_editable
"""
PYTEST = {
    "pyproject.toml": BUILD_SYSTEM
    + """
[dependency-groups]
test = [{include-group = "helpers"}]
helpers = ["of-group", "of-workspace"]
docs = ["is-nowhere"]

[tool.pytest.ini_options]
addopts = "--benchmark-skip -x -m 'not benchmark'"
testpaths = ["tests"]
""",
    "backend.py": BACKEND.format(
        name="shop",
        needs="Provides-Extra: bench\nRequires-Dist: of-extra; extra == 'bench'\n"
        "Provides-Extra: fast\nRequires-Dist: of-feature; extra == 'fast'\n"
        "Provides-Extra: gpu\nRequires-Dist: is-nowhere; extra == 'gpu'\n",
    ),
    "packages/part/pyproject.toml": f'{BUILD_SYSTEM}[project]\nname = "of_workspace"\n',
    "packages/part/backend.py": BACKEND.format(name="of_workspace", needs=""),
    "packages/part/src/of_workspace.py": "",
    "uv.lock": '[[package]]\nname = "of-group"\nversion = "1"\nsource = {registry = "x"}\n',
    ".gitignore": "__pycache__\n",
    "bench/requirements.txt": "of-file\n",
    "src/shop.py": """import time

# The cost.
COST = 1

def wait():
    time.sleep(COST * 0.01)
""",
    "bench/test_speed.py": """import of_feature, pytest, shop

for name in ("of_extra", "of_file", "of_group", "of_workspace"):
    __import__(name)

@pytest.mark.benchmark
def test_wait(benchmark):
    benchmark(shop.wait)
""",
}

GOOGLE_BENCHMARK = {
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.10)
project(shop CXX)
option(SHOP_BENCHMARKS "Build the benchmarks" OFF)
if(SHOP_BENCHMARKS)
  find_package(benchmark REQUIRED)
  add_executable(speed speed.cc)
  target_link_libraries(speed benchmark::benchmark_main)
endif()
""",
    "speed.cc": """#include <benchmark/benchmark.h>
#include <unistd.h>

// The cost.
const int cost = 1;

static void Wait(benchmark::State& state) {
  for (auto _ : state) usleep(cost * 10000);
}
BENCHMARK(Wait)->UseRealTime();
""",
}

# The files, and the one of them that holds the cost.
PROJECTS = {
    "go": (GO, "queue/work.go"),
    "cargo": (CARGO, "queue/src/lib.rs"),
    "pytest": (PYTEST, "src/shop.py"),
    "google-benchmark": (GOOGLE_BENCHMARK, "speed.cc"),
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def write_wheels(folder):
    """pytest-benchmark and all that it needs, packed from this environment, and some modules."""
    folder.mkdir()
    names = ["pytest-benchmark"]
    for name in names:  # this grows
        installed = importlib.metadata.distribution(name)
        for each in map(Requirement, installed.requires or ()):
            if each.name not in names and (not each.marker or each.marker.evaluate({"extra": ""})):
                names.append(each.name)
        files = [f for f in installed.files if f.suffix != ".pyc" and ".." not in f.parts]
        _wheel(folder, name, installed.version, {str(f): f.read_binary() for f in files})
    modules = [(name, 1, "") for name in ("of_extra", "of_feature", "of_file", "of_group")]
    modules += [(name, 2, "raise ImportError") for name in ("of_group", "of_workspace")]
    for name, version, source in modules:
        about = {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }
        files = {f"{name}-{version}.dist-info/{key}": text for key, text in about.items()}
        _wheel(folder, name, version, files | {f"{name}.py": source})


def _wheel(folder, name, version, files):
    path = folder / f"{name.replace('-', '_')}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for each, content in files.items():
            wheel.writestr(each, content)
