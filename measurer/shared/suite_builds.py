"""How each kind of suite is built, unless the file has a `build` of its own."""

DEFAULT_BUILDS: dict[str, str] = dict.fromkeys(
    ("go", "cargo", "pytest"), 'cp -a "$SOURCE/." "$BUILD"'
)
