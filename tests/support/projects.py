"""Projects whose products name the folders that they were built in."""

import shutil

import pytest

needs_compilers = pytest.mark.skipif(
    not all(map(shutil.which, ("cc", "cmake", "make"))), reason="needs cc, cmake and make"
)

_FILES = {
    "python/pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\n'
    'backend-path = ["."]\n',
    # As setuptools does it, but with nothing to download.
    "python/backend.py": """
import os, zipfile

def build_editable(folder, config_settings=None, metadata_directory=None):
    open("src/generated.py", "w").write("WORD = 'editable'")
    files = {
        "METADATA": "Metadata-Version: 2.1\\nName: tool\\nVersion: 1\\n",
        "WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
        "entry_points.txt": "[console_scripts]\\ntool = tool:main\\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(f"{folder}/tool-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tool.pth", os.path.abspath("src"))
        for name, text in files.items():
            wheel.writestr(f"tool-1.dist-info/{name}", text)
    return "tool-1-py3-none-any.whl"
""",
    "python/src/generated.py": "WORD = 'stale'",
    "python/src/tool.py": "import generated, variant\n"
    "def main(): print(generated.WORD, variant.NAME)",
    "c/CMakeLists.txt": "cmake_minimum_required(VERSION 3.10)\nproject(p C)\n"
    "add_library(word SHARED word.c)\nadd_executable(main main.c)\n"
    "target_link_libraries(main word)\n",
    "c/word.c": 'const char *word(void) { return "shared"; }',
    "c/main.c": "int puts(const char *); const char *word(void); int main(void) { puts(word()); }",
}

# The second step writes where the venv's own script says that it lives.
_ADD_VARIANT = """
python=$(head -1 "$BUILD/venv/bin/tool" | cut -c3-)
echo "NAME = '$v'" > "$("$python" -c 'import site; print(site.getsitepackages()[0])')/variant.py"
"""


def write_projects(folder, python):
    """Returns the keys of an experiment whose trials check what they were given."""
    for name, text in _FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    install = f"""
        {python} -m venv --without-pip --system-site-packages "$BUILD/venv"
        "$BUILD/venv/bin/python" -m pip install -q --no-index -e python
    """
    return {
        "matrix": {"v": ["a", "longer"], "size": ["1"]},
        "inputs": ["python", "c"],
        "build": [
            install,
            {"per": ["v"], "command": _ADD_VARIANT},
            {"per": ["size"], "command": 'cmake -S c -B b; make -C b; cp b/main "$BUILD"'},
        ],
        "command": 'test "$($BUILD/venv/bin/tool) $($BUILD/main)" = "editable $v shared"; : > out',
        "outputs": ["out"],
        "measure": """printf '{"length": %d}' ${#BUILD}""",
    }
