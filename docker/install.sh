#!/bin/sh
# Usage: install.sh COMMAND MODULE VERSION
# Makes the sources in /opt/measure/src an installed program. An installed wheel can then build the
# image from its own files, with no project file to hand to pip.
set -eu
python=/opt/measure/bin/python
site=$($python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')

echo /opt/measure/src > "$site/measure-dispatcher.pth"
mkdir "$site/measure_dispatcher-$3.dist-info"
printf 'Metadata-Version: 2.1\nName: measure-dispatcher\nVersion: %s\n' "$3" \
    > "$site/measure_dispatcher-$3.dist-info/METADATA"
$python -m compileall -q /opt/measure/src
chmod -R a+rX /opt/measure/src

printf '#!/bin/sh\nexec %s -P -m %s "$@"\n' "$python" "$2" > "/usr/local/bin/$1"
chmod a+rx "/usr/local/bin/$1"
"$1" --help > /dev/null
rm "$0"
