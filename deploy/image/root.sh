#!/bin/sh
# Usage: root.sh DEBIAN OUT
# Makes the image's root from a Debian root of any architecture: what kvscope and NVIDIA's libraries load, and no program.
set -eu
debian=$1 out=$2

mkdir -p "$out/usr/bin" "$out/usr/lib" "$out/usr/lib64" "$out/etc/ssl/certs" "$out/var/lib/dpkg/status.d"
ln -s usr/lib "$out/lib"
ln -s usr/lib64 "$out/lib64"
cd "$debian"
for name in 'ld-linux*' libc.so.6 libdl.so.2 libgcc_s.so.1 libm.so.6 libpthread.so.0 libresolv.so.2 librt.so.1; do
  find usr/lib* -maxdepth 2 -name "$name" -exec cp -a --parents -t "$out" {} +
done
cp -a --parents usr/share/doc/libc6/copyright "$out"
cp /etc/ssl/certs/ca-certificates.crt "$out/etc/ssl/certs/"

# NVIDIA's runtime goes by these to place the driver's libraries, and refreshes only a cache that exists.
cp -a --parents etc/debian_version etc/ld.so.conf etc/ld.so.conf.d "$out"
touch "$out/etc/ld.so.cache"

# Vulnerability scanners go by these.
cp -L etc/os-release "$out/etc/"
for package in libc6 libgcc-s1; do
  sed -n "/^Package: $package\$/,/^\$/p" var/lib/dpkg/status >"$out/var/lib/dpkg/status.d/$package"
done
