#!/usr/bin/env bash
# Installs the last commit as a user would, from a clone and from a release archive, and runs it far from any checkout.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

git clone --quiet --depth 1 "file://$repository" clone
make -C clone build release VERSION=test ARCHES="$(go env GOHOSTARCH)"
install -D clone/kvscope from-clone/kvscope
(cd clone/dist && sha256sum --check kvscope-test.sha256)
mkdir from-archive
tar -xzf clone/dist/*.tar.gz -C from-archive --strip-components=1
mkdir committed
cp clone/alerts/*.yml clone/dashboards/*.json committed
rm -rf clone

for source in from-clone from-archive; do
  mkdir "$source.out"
  (
    cd "$source.out"
    kvscope=../$source/kvscope
    "$kvscope" --version | grep 'version test'
    "$kvscope" demo --once --web.listen-address=127.0.0.1:0 >demo.txt
    grep -m 1 'CRITICAL.*transfer_stopped' demo.txt
    "$kvscope" generate files >/dev/null
    for file in ../committed/*; do cmp "$file" "$(find files -name "${file##*/}")"; done
  )
  echo "$source: demo and generate work"
done
