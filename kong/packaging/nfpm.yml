# The .deb that `make dist` builds. It sets ARCH, VERSION and BUILT, the directory of the unpacked archive.
name: rate-limiting-go
arch: ${ARCH}
version: ${VERSION}
section: net
priority: optional
maintainer: The rate-limiting-go authors
license: Apache-2.0
description: |
  Rate limiting and backpressure plugins for Kong Gateway
  Two plugin servers, their systemd units, the Lua bridge that connects Kong to
  them, and the ratelimitctl tool.
recommends: [ca-certificates]
umask: 0o022

contents:
  - {src: "${BUILT}/rate-limiting-go", dst: /usr/libexec/rate-limiting-go, expand: true}
  - {src: "${BUILT}/backpressure-go", dst: /usr/libexec/backpressure-go, expand: true}
  - {src: "${BUILT}/ratelimitctl", dst: /usr/bin/ratelimitctl, expand: true}
  - {src: "${BUILT}/lua", dst: /usr/share/rate-limiting-go/lua, type: tree, expand: true}
  # The bridge looks for the servers beside its directory.
  - {src: ../../libexec/rate-limiting-go, dst: /usr/share/rate-limiting-go/rate-limiting-go, type: symlink}
  - {src: ../../libexec/backpressure-go, dst: /usr/share/rate-limiting-go/backpressure-go, type: symlink}
  - {src: kong/systemd/*.service, dst: /usr/lib/systemd/system/}
  - {src: LICENSE, dst: /usr/share/doc/rate-limiting-go/copyright}
  - {src: "*.md", dst: /usr/share/doc/rate-limiting-go/}
  - {src: docs, dst: /usr/share/doc/rate-limiting-go/docs, type: tree}

scripts:
  postinstall: kong/packaging/postinst
  preremove: kong/packaging/prerm
