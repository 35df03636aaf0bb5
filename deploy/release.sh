#!/usr/bin/env bash
# Usage: release.sh VERSION FOLDER [GOARCH…]
# Writes an archive for each architecture, and their checksums. One commit and one toolchain give the same bytes.
set -euo pipefail
version=$1
mkdir -p "$2"
out=$(realpath "$2")
shift 2
(($#)) || set -- amd64 arm64
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
archives=()
for arch; do
  case $arch in
  "$(go env GOHOSTARCH)") compiler=gcc ;;
  amd64) compiler=x86_64-linux-gnu-gcc ;;
  arm64) compiler=aarch64-linux-gnu-gcc ;;
  *) echo "kvscope builds for amd64 and arm64, not for $arch." >&2 && exit 1 ;;
  esac
  if ! command -v "$compiler" >/dev/null; then
    echo "$arch needs $compiler. Install it, or leave $arch out with: make release ARCHES=$(go env GOHOSTARCH)" >&2
    exit 1
  fi

  name=kvscope-$version.linux-$arch
  mkdir "$work/$name"
  GOARCH=$arch CGO_ENABLED=1 CC=$compiler make build VERSION="$version" GO_LDFLAGS='-s -w' OUTPUT="$work/$name/kvscope"
  cp -r --parents LICENSE README.md docs alerts/*.yml dashboards/*.json deploy/helm deploy/kubernetes/kvscope.yaml deploy/systemd "$work/$name"
  tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mode=u+rwX,go=rX \
    --mtime="@${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}" -c "$name" | gzip -n >"$out/$name.tar.gz"
  archives+=("$name.tar.gz")
done
cd "$out"
sha256sum "${archives[@]}" | tee "kvscope-$version.sha256"
