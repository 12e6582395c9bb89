VERSION ?= 0.3.0
PREFIX  ?= /usr/local
DESTDIR ?=

FRONT_ENDS ?= bridge pdk

# The plugin servers stay out of bin/: Kong starts any server that it finds in /usr/local/bin,
# and Kong 3.9 then answers the Admin API's GET / with a 500.
BINDIR     ?= $(PREFIX)/bin
LIBEXECDIR ?= $(PREFIX)/libexec
UNITDIR    ?= $(PREFIX)/lib/systemd/system
DATADIR    ?= $(PREFIX)/share

# The bridge goes where Kong does not look, so that installing it switches nothing on. It finds the
# servers by links beside its directory.
PKGDATADIR := $(DATADIR)/rate-limiting-go
BUILDDIR   := bin

SERVERS  := rate-limiting-go backpressure-go
BINARIES := $(addprefix $(BUILDDIR)/,$(SERVERS) ratelimitctl)
SOURCES  := go.mod go.sum $(shell find cmd plugin limiter -type f)
ARCHES   := amd64 arm64
SPECS    := ./spec/... ./test/faults/...
# Tools with dependencies of their own are modules of their own, which keeps those out of the product.
MODULES  := . $(patsubst %/go.mod,%,$(shell find cmd kong limiter plugin spec test -name go.mod))
# Those that are no tools hold specs, with a browser or a provider's SDK for a client.
SPEC_MODULES := $(filter-out . test/tools/%,$(MODULES))

GO_BUILD := CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X rate-limiting-go/plugin/server.Version=$(VERSION)'
GOTEST   := go run ./test/tools/gotest
NFPM     := go run github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.45.2
LINT     ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

.PHONY: help build demo test spec spec-bridge spec-compose bench soak lint docs install uninstall dist clean redis-server

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' Makefile

build: ## Build the plugin servers and ratelimitctl into bin/
	$(GO_BUILD) -o $(BUILDDIR)/ ./cmd/...

demo: ## Start a gateway, send it traffic and show the 200s and 429s; LIVE=1 stays up with the console
	@$(if $(LIVE),test/prerequisites redis-server &&) go run ./test/tools/demo $(if $(LIVE),-live)

# The spec and fault packages mostly wait, so more packages run at once than a small machine has cores.
test: ## Install what the tests need, run them all with the race detector, and say what was skipped
	@test/prerequisites
	PATH="$$PATH:/usr/sbin" $(GOTEST) $(MODULES) -- -race -p 4 -timeout 90m ./...

# The overload tests measure, so they run after the others.
spec: redis-server ## Run the behaviour, fault and overload specs on the kong on PATH, by both front ends
	set -e; for front_end in $(FRONT_ENDS); do \
		export GATEWAY=kong FRONT_END=$$front_end; \
		echo "FRONT_END=$$front_end"; \
		$(GOTEST) . -- -count=1 -timeout 60m $(SPECS); \
		$(GOTEST) . -- -count=1 -timeout 60m ./test/overload/...; \
	done
	GATEWAY=kong FRONT_END=bridge $(GOTEST) $(SPEC_MODULES) -- -count=1 -timeout 60m ./...

spec-bridge: redis-server ## Run the behaviour and fault specs on the kong on PATH, by the bridge
	GATEWAY=kong FRONT_END=bridge $(GOTEST) . -- -count=1 -timeout 60m $(SPECS)
	GATEWAY=kong FRONT_END=bridge $(GOTEST) $(SPEC_MODULES) -- -count=1 -timeout 60m ./...

spec-compose: ## Run the behaviour specs on the stack of `docker compose up`
	GATEWAY=compose $(GOTEST) . -- -count=1 -timeout 60m ./spec/...

bench: redis-server ## Compare with Kong's bundled limiter on the kong on PATH
	go run ./test/tools/bench
	go -C test/tools/rediscost run .

soak: redis-server ## Run a long load on the kong on PATH, and check counts and memory
	go run ./test/tools/soak

lint: ## Run golangci-lint, go vet and luacheck
	for module in $(MODULES); do (cd $$module && $(LINT) run ./... && go vet ./...) || exit; done
	luacheck --quiet .

docs: ## Regenerate the reference pages and the bridge's schema.lua files
	go generate ./...

# Up-to-date binaries are not rebuilt, so `make build && sudo make install` needs no Go on root's PATH.
$(BINARIES): $(SOURCES)
	$(GO_BUILD) -o $@ ./cmd/$(@F)

install: $(BINARIES) ## Install the binaries, the bridge and the systemd units under PREFIX (/usr/local)
	umask 022 && mkdir -p '$(DESTDIR)$(BINDIR)' '$(DESTDIR)$(LIBEXECDIR)' '$(DESTDIR)$(UNITDIR)' '$(DESTDIR)$(PKGDATADIR)'
	install -m 0755 $(BUILDDIR)/ratelimitctl '$(DESTDIR)$(BINDIR)'
	install -m 0755 $(addprefix $(BUILDDIR)/,$(SERVERS)) '$(DESTDIR)$(LIBEXECDIR)'
	rm -rf '$(DESTDIR)$(PKGDATADIR)/lua'
	cp -R kong/lua '$(DESTDIR)$(PKGDATADIR)'
	chmod -R u=rwX,go=rX '$(DESTDIR)$(PKGDATADIR)'
	ln -sf $(SERVERS:%='$(LIBEXECDIR)/%') '$(DESTDIR)$(PKGDATADIR)'
	for unit in $(SERVERS:=.service); do \
		sed 's|/usr/libexec|$(LIBEXECDIR)|' kong/systemd/$$unit > '$(DESTDIR)$(UNITDIR)'/$$unit && \
		chmod 0644 '$(DESTDIR)$(UNITDIR)'/$$unit || exit; \
	done

uninstall: ## Remove what `make install` installed
	rm -f '$(DESTDIR)$(BINDIR)/ratelimitctl' \
		$(SERVERS:%='$(DESTDIR)$(LIBEXECDIR)/%') $(SERVERS:%='$(DESTDIR)$(UNITDIR)/%.service')
	rm -rf '$(DESTDIR)$(PKGDATADIR)'

dist: ## Build Linux rocks, archives and .deb packages for amd64 and arm64, with checksums, into dist/
	rm -rf dist
	set -e; for arch in $(ARCHES); do \
		name=rate-limiting-go_$(VERSION)_linux_$$arch; \
		GOOS=linux GOARCH=$$arch $(GO_BUILD) -o dist/$$name/ ./cmd/...; \
		cp -R LICENSE README.md CHANGELOG.md docs kong/lua kong/systemd dist/$$name/; \
		chmod -R u=rwX,go=rX dist/$$name; \
		tar -C dist --owner=0 --group=0 -czf dist/$$name.tar.gz $$name; \
		ARCH=$$arch VERSION=$(VERSION) BUILT=dist/$$name $(NFPM) package -f kong/packaging/nfpm.yml -p deb -t dist/; \
		go run ./kong/packaging/rock -version $(VERSION) -arch $$arch -binaries dist/$$name -out dist; \
		rm -r dist/$$name; \
	done
	cd dist && sha256sum *.rock *.tar.gz *.deb > SHA256SUMS

clean: ## Remove bin/ and dist/
	rm -rf $(BUILDDIR) dist

redis-server:
	@test/prerequisites redis-server
