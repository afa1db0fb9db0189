#!/bin/sh
# Installs the real runtimes into a folder: install.sh FOLDER PYTHON
set -eu
folder=$1 python=$2

from_npm() {
    [ ! -e "$folder/$1/.installed" ] || return 0
    npm install --silent --no-audit --no-fund --prefix "$folder/$1" "$2" $3
    touch "$folder/$1/.installed"
}

mkdir -p "$folder"
if [ ! -e "$folder/hermes/.installed" ]; then
    "$python" -m venv "$folder/hermes"
    "$folder/hermes/bin/pip" install --quiet hermes-agent==0.19.0
    touch "$folder/hermes/.installed"
fi

# OpenClaw needs a newer Node than most systems have. There is one release for each of its later job stores.
from_npm node node@24 ''
PATH=$folder/node/node_modules/.bin:$PATH
for version in 2026.5.28 2026.7.1 2026.9.6; do
    from_npm "openclaw-$version" "openclaw@$version" --ignore-scripts
done
