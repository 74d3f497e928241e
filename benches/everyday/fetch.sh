#!/bin/bash
# Downloads the packages that the jobs install, once, with the caller's own registry settings.
# usage: fetch.sh FOLDER
set -euo pipefail
[[ ! -e $1/complete ]] || exit 0
mkdir -p "$1"/{site,wheels}
cd "$1"

echo '{"name": "site", "private": true}' >site/package.json
npm install --silent --ignore-scripts --prefix site --cache npm-cache --omit-lockfile-registry-resolved=false \
    typescript@5.6.3 eslint@9.17.0 rxjs@7.8.1 ramda@0.30.1
rm -r site/node_modules
python3 -m pip download --quiet --dest wheels sphinx==7.4.7 pytest==8.3.4
python3 -m pip install --quiet --target uv uv
chmod -R a+rX .
touch complete
