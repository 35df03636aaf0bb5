ARG BUILD_IMAGE=golang:1.26-bookworm
# Only glibc is taken from this one. It must be Debian, and no older than BUILD_IMAGE.
ARG LIBC_IMAGE=debian:bookworm-slim
# For the target dcgm only: an image with libdcgm.so.4 and glibc 2.34 or later.
ARG DCGM_IMAGE=${LIBC_IMAGE}

FROM ${LIBC_IMAGE} AS libc

# This stage cross-compiles, so no platform needs an emulator.
FROM --platform=$BUILDPLATFORM ${BUILD_IMAGE} AS build
ARG TARGETARCH
WORKDIR /src
COPY deploy/image/ deploy/image/
RUN deploy/image/compiler.sh "$TARGETARCH" /usr/local/bin/target-gcc
RUN --mount=type=bind,from=libc,target=/libc deploy/image/root.sh /libc /out
COPY . .
ARG VERSION=devel
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    GOARCH="$TARGETARCH" CGO_ENABLED=1 CC="$(readlink /usr/local/bin/target-gcc)" \
    make build VERSION="$VERSION" GO_LDFLAGS='-s -w' OUTPUT=/out/usr/bin/kvscope && \
    install -D -m 644 LICENSE /out/usr/share/doc/kvscope/LICENSE

# kvscope on top of DCGM's own image, for --collector.dcgm.address.
FROM ${DCGM_IMAGE} AS dcgm
RUN ldconfig -p | grep -q 'libdcgm\.so\.4 ' || { echo 'DCGM_IMAGE has no libdcgm.so.4' >&2; exit 1; }
COPY --from=build /out/usr/bin/kvscope /usr/bin/
COPY --from=build /out/usr/share/doc/kvscope/ /usr/share/doc/kvscope/
USER 65532:65532
EXPOSE 10942
CMD []
ENTRYPOINT ["/usr/bin/kvscope"]

# No shell and no tools: at access levels 2 and 3 they would run with kvscope's rights.
FROM scratch
ARG VERSION=devel
LABEL org.opencontainers.image.title=kvscope \
      org.opencontainers.image.description="Watches KV-cache transfer between the prefill and decode engines of vLLM and SGLang" \
      org.opencontainers.image.licenses=Apache-2.0 \
      org.opencontainers.image.version=$VERSION
COPY --from=build /out/ /
ENV PATH=/usr/bin
USER 65532:65532
EXPOSE 10942
ENTRYPOINT ["/usr/bin/kvscope"]
