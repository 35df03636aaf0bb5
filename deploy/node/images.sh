#!/usr/bin/env bash
# Usage: images.sh FOLDER
# Builds kvscope.tar from the Dockerfile, and stand-in.tar for the other pods. It pulls nothing:
# the bases are a Debian root made here, with this machine's Go and its caches mounted.
set -euo pipefail
out=$(realpath "$1")
cd "$(dirname "$0")/../.."

cache=${XDG_CACHE_HOME:-$HOME/.cache}/kvscope/node-images
buildah() { command buildah --root "$cache/store" --runroot "$cache/run" --storage-driver overlay "$@"; }

if ! buildah inspect --type image localhost/debian >/dev/null 2>&1; then
  debootstrap --variant=minbase --include=ca-certificates,gcc,libc6-dev,make,python3 bookworm "$out/debian" >/dev/null
  rm -r "$out/debian/var/cache/apt/archives"/*.deb
  base=$(buildah from scratch)
  buildah add --quiet "$base" "$out/debian" /
  buildah config --env PATH=/usr/local/go/bin:/usr/bin:/usr/sbin --env GOCACHE=/host/build --env GOMODCACHE=/host/modules \
    --env GOPROXY=off "$base"
  buildah commit --quiet --rm "$base" localhost/debian
  rm -r "$out/debian"
fi

go mod download
buildah bud --isolation chroot --pull-never --tag localhost/kvscope:test \
  --volume "$(go env GOROOT):/usr/local/go:ro" --volume "$(go env GOMODCACHE):/host/modules:ro" --volume "$(go env GOCACHE):/host/build" \
  --build-arg BUILD_IMAGE=localhost/debian --build-arg LIBC_IMAGE=localhost/debian --build-arg "VERSION=$VERSION" \
  --build-arg "TARGETARCH=$(go env GOARCH)" .
buildah push --quiet localhost/kvscope:test "docker-archive:$out/kvscope.tar:localhost/kvscope:test"
echo "The image has $(du -m "$out/kvscope.tar" | cut -f1) MiB, and $(gzip -c "$out/kvscope.tar" | wc -c | numfmt --to=iec-i --suffix=B) packed."
buildah rmi localhost/kvscope:test >/dev/null

# Its entry point also makes it the pods' pause image.
stand_in=$(buildah from --pull-never localhost/debian)
buildah config --entrypoint '["sleep", "infinity"]' "$stand_in"
buildah commit --quiet --rm "$stand_in" "docker-archive:$out/stand-in.tar:localhost/stand-in:test"
