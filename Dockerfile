# Needs BuildKit or buildah. To compile nothing and pull nothing, run `make image-root` and build
# with BINARIES=prebuilt, and scratch for GO_IMAGE, CXX_IMAGE and DEBIAN_IMAGE.
ARG GO_IMAGE=golang:1.26-bookworm
ARG CXX_IMAGE=gcc:12-bookworm
ARG DEBIAN_IMAGE=debian:bookworm-slim
ARG BASE_IMAGE=scratch
ARG BINARIES=compiled

FROM --platform=$BUILDPLATFORM ${DEBIAN_IMAGE} AS page
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates nodejs npm
COPY agent/internal/export/web /ui
WORKDIR /ui/frontend
RUN npm ci --omit=dev && node bundle.js

# Go cross-compiles, so this stage runs natively for every target.
FROM --platform=$BUILDPLATFORM ${GO_IMAGE} AS go
WORKDIR /src
COPY go.mod go.sum ./
COPY agent agent
COPY --from=page /ui/bundle agent/internal/export/web/bundle
COPY injector injector
ARG TARGETARCH
ARG VERSION=unknown
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    export CGO_ENABLED=0 GOOS=linux GOARCH="$TARGETARCH" && \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/usr/bin/ ./agent/cmd/oakum ./agent/cmd/oakum-encryptor \
      ./injector/cmd/oakum-injector

FROM ${CXX_IMAGE} AS cxx
WORKDIR /src
COPY Makefile ./
COPY mk mk
COPY allocator allocator
COPY injector/init injector/init
COPY injector/restore injector/restore
RUN make image-libraries NEED=true

FROM cxx AS cxx-exact
RUN make bin/liboakum-exact.so NEED=true

FROM scratch AS compiled
COPY --from=go /out/ /
COPY --from=cxx /src/build/image-root/ /
# For debuginfod servers and OTLP collectors that use HTTPS.
COPY --from=go /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/

FROM scratch AS prebuilt
COPY build/image-root/ /

FROM ${BINARIES} AS binaries

# What a release's archive holds. No image needs the runtime of test builds.
FROM scratch AS archive
COPY --from=go /out/usr/bin/oakum /
COPY --from=cxx-exact /src/bin/liboakum.so /src/bin/liboakum-exact.so /
COPY --from=cxx-exact /src/bin/exact /exact

# The agent's image for the chart's tracing.enabled. Build it with --target tracing.
FROM ${DEBIAN_IMAGE} AS tracing
RUN apt-get update && apt-get install --yes --no-install-recommends bpftrace && rm -rf /var/lib/apt/lists/*
COPY --from=binaries / /
LABEL org.opencontainers.image.title="oakum" \
      org.opencontainers.image.description="oakum's node agent, with bpftrace"
USER 65532:65532
ENTRYPOINT ["/usr/bin/oakum"]

# `make demo`, for a machine that has only Docker. Build it with --target demo. The leak spills to
# the volume, since not every container's root file system can take it.
FROM ${DEBIAN_IMAGE} AS demo
RUN apt-get update && apt-get install --yes --no-install-recommends \
      python3 python3-dbg python3-ujson python3-matplotlib util-linux-extra && rm -rf /var/lib/apt/lists/*
COPY --from=binaries /usr/bin/oakum /oakum/lib/liboakum.so /demo/
COPY e2e/demo /demo
VOLUME /var/tmp
ENTRYPOINT ["python3", "-u", "/demo/run.py", "--oakum", "/demo/oakum", "--plot", "/var/tmp/demo.png"]

FROM ${BASE_IMAGE}
COPY --from=binaries / /
LABEL org.opencontainers.image.title="oakum" \
      org.opencontainers.image.description="Keeps leaking services alive and shows the line that leaks"
USER 65532:65532
ENTRYPOINT ["/usr/bin/oakum"]
