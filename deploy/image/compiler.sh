#!/bin/sh
# Usage: compiler.sh GOARCH LINK
# Points LINK at a C compiler for GOARCH, and installs one if this machine's is for another.
set -eu
arch=$1 link=$2

case $arch in
"$(dpkg --print-architecture)") exec ln -s gcc "$link" ;;
amd64) package=gcc-x86-64-linux-gnu compiler=x86_64-linux-gnu-gcc ;;
arm64) package=gcc-aarch64-linux-gnu compiler=aarch64-linux-gnu-gcc ;;
*)
  echo "kvscope builds for amd64 and arm64, not for '$arch'. An empty name means that the builder lacks BuildKit." >&2
  exit 1
  ;;
esac
apt-get update -qq
apt-get install -y -qq --no-install-recommends "$package" "libc6-dev-$arch-cross"
ln -s "$compiler" "$link"
