package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const (
	readHeaderTimeout = 10 * time.Second

	// portRetry is the time between tries to open a metrics port that is in use.
	portRetry = 100 * time.Millisecond
)

// newRegistry returns the server's metrics, and a way to register more whose names get the prefix.
func newRegistry(prefix string) (*prometheus.Registry, prometheus.Registerer) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector())
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	prefixed := prometheus.WrapRegistererWithPrefix(prefix, registry)
	promauto.With(prefixed).NewGauge(prometheus.GaugeOpts{
		Name:        "build_info",
		Help:        "Always 1, with the server's version.",
		ConstLabels: prometheus.Labels{"version": Version},
	}).Set(1)
	return registry, prefixed
}

// metricsHandler serves the metrics and the health checks.
//
// Health does not depend on Redis: restarting the server would not bring Redis back, and would lose
// the counts that it keeps meanwhile.
func (s *server) metricsHandler() *http.ServeMux {
	ok := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", ok)
	mux.HandleFunc("GET /readyz", ok)
	return mux
}

// openMetricsPort returns a listener on addr. It returns nil for a port that is in use, which is no
// error: the server that this one replaces may still hold it.
func openMetricsPort(addr string) (net.Listener, error) {
	port, err := net.Listen("tcp", addr)
	if err != nil && !errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("-metrics-listen: %w", err)
	}
	return port, nil
}

// serveMetrics serves on port until shutdown begins. If port is nil, it first waits until addr is free.
func (s *server) serveMetrics(port net.Listener, addr string) {
	overdue := time.After(time.Second) // a predecessor gives the port up at once
	for port == nil {
		select {
		case <-s.Draining.Done():
			return
		case <-overdue:
			s.Log.Warn("the metrics port is in use; trying until it is free", "address", addr)
		case <-time.After(portRetry):
			port, _ = net.Listen("tcp", addr) // nil until it works
		}
	}
	web := &http.Server{Handler: s.metricsHandler(), ReadHeaderTimeout: readHeaderTimeout}
	context.AfterFunc(s.Draining, func() { web.Close() })
	err := web.Serve(port)
	if s.Draining.Err() == nil {
		s.Log.Error("stopped serving metrics", "error", err)
	}
}
