// Standin is a small gateway for machines without Kong. It is never shipped.
//
// It takes Kong's KONG_* settings and declarative file, and speaks Kong's socket protocol to real
// plugin servers. It does only what the specs need, and refuses a plugin or a field that it does not
// know rather than ignore it. It is trustworthy only as far as the same specs pass on real Kong.
package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"log"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
)

// A gateway is the whole node.
type gateway struct {
	kinds   map[string]kind
	trusted []netip.Prefix
	config  atomic.Pointer[config]
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	g := &gateway{kinds: maps.Clone(bundled)}
	for _, name := range listSetting("PLUGINSERVER_NAMES") {
		k, err := queryServer(name)
		if err != nil {
			return err
		}
		g.kinds[name] = k
	}
	for _, cidr := range listSetting("TRUSTED_IPS") {
		if addr, err := netip.ParseAddr(cidr); err == nil {
			cidr = netip.PrefixFrom(addr, addr.BitLen()).String()
		}
		prefix, err := netip.ParsePrefix(cidr)
		if err != nil {
			return err
		}
		g.trusted = append(g.trusted, prefix)
	}
	text, err := os.ReadFile(setting("DECLARATIVE_CONFIG"))
	if err != nil {
		return err
	}
	if err := g.load(text); err != nil {
		return err
	}

	proxy, proxyErr := listen("PROXY_LISTEN")
	admin, adminErr := listen("ADMIN_LISTEN")
	if err := errors.Join(proxyErr, adminErr); err != nil {
		return err
	}
	failed, stop := make(chan error), make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, os.Interrupt)
	go func() { failed <- http.Serve(proxy, g) }()
	go func() { failed <- http.Serve(admin, g.adminAPI()) }()
	select {
	case err := <-failed:
		return err
	case <-stop:
		return nil
	}
}

func (g *gateway) load(text []byte) error {
	c, err := parseConfig(text, g.kinds)
	if err == nil {
		g.config.Store(c)
	}
	return err
}

func (g *gateway) adminAPI() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		available := object{}
		for name, k := range g.kinds {
			available[name] = object{"priority": k.priority}
		}
		writeJSON(w, http.StatusOK,
			object{"tagline": "a stand-in for Kong", "plugins": object{"available_on_server": available}})
	})
	mux.HandleFunc("POST /config", func(w http.ResponseWriter, r *http.Request) {
		var body struct{ Config string }
		err := json.NewDecoder(r.Body).Decode(&body)
		if err == nil {
			err = g.load([]byte(body.Config))
		}
		if err != nil {
			writeJSON(w, http.StatusBadRequest, object{"message": "declarative config is invalid: " + err.Error()})
			return
		}
		writeJSON(w, http.StatusCreated, object{})
	})
	return mux
}

func writeJSON(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have left
}

func setting(name string) string { return os.Getenv("KONG_" + envName(name)) }

func envName(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }

func listSetting(name string) []string {
	return strings.Fields(strings.ReplaceAll(setting(name), ",", " "))
}

func listen(name string) (net.Listener, error) {
	addr, _, _ := strings.Cut(setting(name), " ")
	return net.Listen("tcp", cmp.Or(addr, "127.0.0.1:0"))
}
