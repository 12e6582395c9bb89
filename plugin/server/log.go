package server

import (
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"rate-limiting-go/plugin/engine"
)

// lastLinesTime is the longest that a server's exit waits for stderr.
const lastLinesTime = 500 * time.Millisecond

// A serverLog writes to Kong's error log and to stderr, and never waits for either.
//
// The stderr of a server that the bridge runs is a file that nobody rotates. It gets only the trouble that
// no worker was there to take, which the next server passes on.
type serverLog struct {
	*slog.Logger
	relay    *engine.Relay
	stderr   *engine.LogWriter
	launched bool
}

func openLog(stderr io.Writer, launched bool) *serverLog {
	l := &serverLog{relay: &engine.Relay{}, stderr: engine.NewLogWriter(stderr), launched: launched}
	out := io.MultiWriter(l.relay, l.stderr)
	if launched {
		out = l.relay
	}
	l.Logger = slog.New(slog.NewTextHandler(out, nil))
	return l
}

func (l *serverLog) countDroppedLines(metrics prometheus.Registerer) {
	metrics.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "dropped_log_lines_total",
		Help: "Log lines that were not written to standard error, because nothing was reading it.",
	}, func() float64 { return float64(l.stderr.Dropped()) }))
}

func (l *serverLog) close() {
	for _, line := range l.relay.Take() {
		if l.launched && line.Level != "notice" {
			fmt.Fprintln(l.stderr, line.Text)
		}
	}
	l.stderr.Close(lastLinesTime)
}
