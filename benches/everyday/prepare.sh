#!/bin/bash
# Lays out the projects of jobs.txt in the current folder, from what fetch.sh put in ~/packages.
set -euo pipefail

cp -r /usr/include headers
git -C headers init -q
git -C headers add .
git -C headers -c gc.auto=0 commit -qm headers
git -C headers repack -qad

cp -r ~/packages/npm-cache ~/.npm
printf 'offline=true\naudit=false\nfund=false\nupdate-notifier=false\nignore-scripts=true\n' >~/.npmrc
cp -r ~/packages/site site
cp -r ~/packages/site empty-site
(cd site && npm ci --silent)
echo "import {range, map} from 'rxjs'; export const squares = range(9).pipe(map((n) => n * n));" >site/main.ts

cp -r ~/packages/wheels ~/packages/uv/bin/uv .
python3 -m venv venv
venv/bin/pip install -q --no-index -f wheels sphinx pytest
mkdir suite
printf 'import sphinx.application\n\ndef test_name():\n    assert sphinx.application.Sphinx\n' >suite/test_import.py

mkdir sources
for number in {1..24}; do
    cp probe.c "sources/$number.c"
done
