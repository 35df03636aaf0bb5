#!/usr/bin/env bash
# Usage: package-chart.sh TAG REPOSITORY FOLDER
# Lints and packs the chart of a release, with REPOSITORY:TAG as its default image.
set -euo pipefail
tag=$1 repository=$2 out=$3

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cp -r "$(dirname "$0")/helm/kvscope" "$work"
sed -i -e '1{/^# No registry/d}' -e "s|^  repository: kvscope\$|  repository: $repository|" "$work/kvscope/values.yaml"
helm lint --strict "$work/kvscope"
helm package "$work/kvscope" --version "${tag#v}" --app-version "$tag" --destination "$out"
