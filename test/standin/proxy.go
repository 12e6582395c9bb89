package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A request is one client request and all that plugins can learn of it or do to it.
type request struct {
	*http.Request
	config *config

	id, path, ip string
	rest         string // what is left of the path after the route's
	started      time.Time
	route        *route
	service      *service
	consumer     *consumer
	credential   *credential
	shared       object // kong.ctx.shared
	logValues    []logValue

	status         int // 0 until there is an answer
	responseHeader http.Header
	body           []byte        // of an answer that a plugin gave
	source         string        // of the answer: service, exit or error
	waited         time.Duration // for the upstream; 0 if it was not called
}

// maxHeaders is the most that Kong's nginx accepts in a request.
const maxHeaders = 1000

func (g *gateway) ServeHTTP(w http.ResponseWriter, in *http.Request) {
	headers := 1 // Host
	for _, values := range in.Header {
		headers += len(values)
	}
	if headers > maxHeaders {
		http.Error(w, "Request header or cookie too large", http.StatusBadRequest)
		return
	}

	rawPath, _, _ := strings.Cut(in.RequestURI, "?")
	id := make([]byte, 16)
	rand.Read(id)
	r := &request{
		Request:        in,
		config:         g.config.Load(),
		id:             fmt.Sprintf("%x", id),
		path:           normalize(rawPath),
		ip:             g.forwardedIP(in),
		started:        time.Now(),
		shared:         object{},
		responseHeader: w.Header(),
	}
	r.responseHeader.Set("X-Kong-Request-Id", r.id)

	r.route, r.rest = r.config.match(in, r.path)
	if r.route == nil {
		r.refuse(http.StatusNotFound, "no Route matched with those values")
	} else {
		r.service = r.route.service
	}
	plugins := r.runAccess()
	defer r.runLog(plugins) // deferred because the proxy panics when a client leaves during the body

	if r.status == 0 && r.service == nil {
		r.refuse(http.StatusServiceUnavailable, "no Service found with those values")
	}
	if r.status == 0 {
		r.forward(w)
	}
	if r.source != "service" {
		w.WriteHeader(r.status)
		_, _ = w.Write(r.body) // the client may have left
	}
}

// runAccess runs access phases until one answers, and returns every plugin that applies. Each is
// picked in its turn, so only those after an authentication plugin can be a consumer's.
func (r *request) runAccess() (plugins []*plugin) {
	var route, service, consumer string
	if r.route != nil {
		route = r.route.ID
		service = r.route.Service
	}
	for _, name := range r.config.order {
		if r.consumer != nil {
			consumer = r.consumer.ID
		}
		p := r.config.pick(name, route, service, consumer)
		if p == nil {
			continue
		}
		plugins = append(plugins, p)
		if r.status == 0 && p.access != nil {
			p.access(r)
		}
	}
	return plugins
}

// runLog runs log phases in the background, also those of plugins whose access phase never ran.
func (r *request) runLog(plugins []*plugin) {
	r.responseHeader = r.responseHeader.Clone()
	go func() {
		for _, p := range plugins {
			if p.log != nil {
				p.log(r)
			}
		}
	}()
}

// refuse answers with a message, in place of the upstream.
func (r *request) refuse(status int, message string) {
	r.responseHeader.Set("Content-Type", "application/json; charset=utf-8")
	r.status = status
	r.body = toJSON(object{"message": message})
	r.source = "exit"
}

// fail logs a plugin's error and answers 500, unless there is an answer already.
func (r *request) fail(plugin string, err error) {
	logAt("error", plugin, err.Error())
	if r.status == 0 {
		r.refuse(http.StatusInternalServerError, "An unexpected error occurred")
		r.source = "error"
	}
}

func logAt(level, plugin, message string) { log.Printf("[%s] [%s] %s", level, plugin, message) }

var upstreams = &http.Transport{MaxIdleConnsPerHost: 512, DisableCompression: true}

// statusClientLeft is what nginx logs when a client hangs up before the answer.
const statusClientLeft = 499

func (r *request) forward(w http.ResponseWriter) {
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	timeout := time.AfterFunc(time.Duration(r.service.ReadTimeout)*time.Millisecond, func() {
		cancel(context.DeadlineExceeded)
	})
	defer timeout.Stop()

	path := r.upstreamPath()
	start := time.Now()
	proxy := httputil.ReverseProxy{
		Transport: upstreams,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme = r.service.Protocol
			p.Out.URL.Opaque = escapeUnsafe(path)
			p.Out.Host = ""
			p.Out.URL.Host = net.JoinHostPort(r.service.Host, strconv.Itoa(r.service.Port))
			p.SetXForwarded()
		},
		ModifyResponse: func(resp *http.Response) error {
			timeout.Stop()
			r.status = resp.StatusCode
			r.source = "service"
			r.waited = time.Since(start)
			return nil
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) {
			switch cause := context.Cause(ctx); {
			case errors.Is(cause, context.DeadlineExceeded):
				r.refuse(http.StatusGatewayTimeout, "The upstream server is timing out")
			case cause != nil:
				r.status = statusClientLeft
			default:
				r.refuse(http.StatusBadGateway, "An invalid response was received from the upstream server")
			}
			r.source = "error"
			r.waited = time.Since(start)
		},
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
}

// forwardedIP returns the peer's address or, if the peer is trusted, the last that it names.
func (g *gateway) forwardedIP(r *http.Request) string {
	peer := netip.MustParseAddrPort(r.RemoteAddr).Addr()
	if slices.ContainsFunc(g.trusted, func(p netip.Prefix) bool { return p.Contains(peer) }) {
		named := strings.Join(r.Header.Values(cmp.Or(setting("REAL_IP_HEADER"), "X-Real-IP")), ",")
		if addr, err := netip.ParseAddr(strings.TrimSpace(named[strings.LastIndexByte(named, ',')+1:])); err == nil {
			return addr.String()
		}
	}
	return peer.String()
}

// upstreamPath returns the path that the upstream is asked for.
func (r *request) upstreamPath() string {
	path := "/"
	if r.service != nil {
		path = cmp.Or(r.service.Path, path)
	}
	if r.rest == "" {
		return path
	}
	return strings.TrimSuffix(path, "/") + "/" + strings.TrimPrefix(r.rest, "/")
}
