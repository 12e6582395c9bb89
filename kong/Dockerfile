# Build from the repository's root: docker build -f kong/Dockerfile --target kong .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN --mount=type=cache,target=/root/.cache/go-build \
    GOARCH=$TARGETARCH make install DESTDIR=/out
RUN mkdir /links && ln -s /usr/local/libexec /links/rate-limiting-go

# The echoing upstream of the compose stack.
FROM build AS upstream-build
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -o /upstream ./test/tools/upstream

FROM alpine:3.22 AS upstream
COPY --from=upstream-build /upstream /upstream
USER 1000:1000
ENTRYPOINT ["/upstream"]

# Kong for go-pdk: it has only the binaries, which Kong runs with -dump to learn the plugins' schemas.
FROM kong:3.9.3 AS kong-pdk
COPY --from=build /out/usr/local/libexec/ /usr/local/libexec/

# Kong with the plugins, laid out as the rock lays them out. It needs only KONG_PLUGINS, and
# RATE_LIMITING_REDIS_URL if several nodes are to count together.
FROM kong-pdk AS kong
COPY --from=build /out/usr/local/share/rate-limiting-go/lua/ /usr/local/share/lua/5.1/
COPY --from=build /links/ /usr/local/lib/lua/5.1/
COPY --from=build /out/usr/local/bin/ /usr/local/bin/

# Both plugin servers and ratelimitctl, to run beside Kong. This is not built on Kong's image, whose
# stop signal is SIGQUIT: the servers flush their counts on SIGTERM.
FROM alpine:3.22 AS server
COPY --from=build /out/usr/local/libexec/ /usr/local/libexec/
COPY --from=build /out/usr/local/bin/ /usr/local/bin/
# On Kubernetes, an init container copies the bridge from here for Kong's own image.
COPY --from=build /out/usr/local/share/rate-limiting-go/ /usr/local/share/rate-limiting-go/
# A new Docker volume mounted here takes this directory's owner.
RUN mkdir /run/plugins && chown 1000:1000 /run/plugins
USER 1000:1000
ENTRYPOINT ["/usr/local/libexec/rate-limiting-go"]
