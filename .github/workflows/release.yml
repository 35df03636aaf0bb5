# On a tag such as v1.2.3, publishes the image and the chart to the repository's own packages, and the archives to its releases.
# The repository's variable REGISTRY gives the host of those packages.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: write
  packages: write

jobs:
  release:
    runs-on: ubuntu-22.04 # the archives need the glibc that they are built with
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with: {go-version-file: go.mod}
      - uses: azure/setup-helm@v4
      - uses: docker/setup-buildx-action@v3
      - name: Build the archives
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq --no-install-recommends gcc-aarch64-linux-gnu libc6-dev-arm64-cross
          make release VERSION="$GITHUB_REF_NAME"
      - name: Publish the image and the chart
        env:
          TOKEN: ${{ github.token }}
          REGISTRY: ${{ vars.REGISTRY }}
        run: |
          registry=${REGISTRY:?Set the variable REGISTRY in the settings of the repository}
          owner=$registry/${GITHUB_REPOSITORY_OWNER,,}
          docker login "$registry" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login "$registry" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          deploy/package-chart.sh "$GITHUB_REF_NAME" "$owner/kvscope" dist
          make image VERSION="$GITHUB_REF_NAME" IMAGE="$owner/kvscope:$GITHUB_REF_NAME" \
            BUILDER='docker buildx build --platform linux/amd64,linux/arm64 --push'
          helm push dist/kvscope-*.tgz "oci://$owner/charts"
      - name: Publish the archives
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes 'See CHANGELOG.md.' dist/*
