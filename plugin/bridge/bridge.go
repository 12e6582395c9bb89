// Package bridge is the front end for the Lua handlers in kong/lua, which take the place of Kong's
// generic plugin protocol. All requests of a Kong worker share one connection, and a request takes one
// round trip: its facts come in, and a verdict goes out.
//
// # The protocol
//
// Each side first sends its [Greeting], and hangs up if the other's differs. Frames follow: eight
// hexadecimal digits give a length, and then come that many bytes of messages. A message is a table in
// the format of LuaJIT's string.buffer, which costs Kong one call to write or read.
//
// Lua sends lists. A slot is its number for a config, and an id its number for a request. Both last for
// the connection. The facts are names and values in turn.
//
//	{"config", 0, slot, JSON}              the config in this slot, from now on
//	{"decide", id, slot, facts...}         a request
//	{"finish", id, slot, ticket, facts...} how a request that was given a ticket has ended
//	{"head", id, 0, facts...}              the head of a reply whose body the verdict asked for
//	{"body", id, offset, length}           a piece of that body, whose bytes follow the message
//	{"left", id, 0}                        the client has left before its verdict came
//	{"unchecked", passed, refused}         what Lua did with requests while it had no server
//
// The server sends maps, and an empty frame at each heartbeat, so that Lua notices if it is frozen.
//
//	{id, needs, reply_needs}               ask again, and send these facts with the slot's requests
//	{id, more}                             ask again, with these facts as well
//	{id, status, message, body, content_type, headers, withhold, audit_key, audit, ticket, due}
//	                                       an [engine.Verdict]; what is empty is left out
//	{level, line}                          for Kong's error log
//	{goodbye}                              send no more requests; those in hand will be answered
package bridge

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"rate-limiting-go/plugin/engine"
)

// Protocol is the protocol's version. kong/lua/kong/plugins/rate-limiting-go/connection.lua has it too.
const Protocol = 1

// magic starts a greeting. Kong's generic protocol would read it as the length of a frame of a gigabyte.
const magic = "BRDG"

// Greeting returns the line that both sides send first on the socket of the named plugin.
func Greeting(plugin string) string {
	return fmt.Sprintf("%s %s protocol %d\n", magic, plugin, Protocol)
}

// Greets reports whether a connection begins with a greeting. It consumes nothing.
func Greets(in *bufio.Reader) bool {
	first, _ := in.Peek(len(magic)) // the next read meets the same error
	return string(first) == magic
}

// A FrontEnd serves the bridge's protocol.
type FrontEnd struct {
	host        *engine.Host
	connections prometheus.Gauge
	passed      prometheus.Counter
	refused     prometheus.Counter
}

// New returns the front end of h.
func New(h *engine.Host) *FrontEnd {
	with := promauto.With(h.Metrics)
	unchecked := with.NewCounterVec(prometheus.CounterOpts{
		Name: "unchecked_requests_total", Help: "Requests that the bridge passed or refused by itself, while it could not reach a server.",
	}, []string{"outcome"})
	return &FrontEnd{
		host: h,
		connections: with.NewGauge(prometheus.GaugeOpts{
			Name: "bridge_connections", Help: "Kong workers that are connected through the bridge.",
		}),
		passed:  unchecked.WithLabelValues("allowed"),
		refused: unchecked.WithLabelValues("unavailable"),
	}
}

// Serve answers a connection that [Greets], until Kong drops it, it breaks the protocol or the server
// shuts down. socket is what in and out lead to.
func (f *FrontEnd) Serve(in *bufio.Reader, out io.Writer, socket io.Closer) {
	ours := Greeting(f.host.Name)
	theirs, _ := in.ReadSlice('\n') // after an error it differs from ours, and is refused below
	if _, err := io.WriteString(out, ours); err != nil {
		return
	}
	if string(theirs) != ours {
		f.host.Complain("refused a connection from Kong", fmt.Errorf(
			"the bridge says %.80q, and this server is %q: check Kong's socket setting, and install both from one release",
			strings.TrimSpace(string(theirs)), strings.TrimSpace(ours)))
		return
	}

	f.connections.Inc()
	defer f.connections.Dec()
	if err := newConn(f, out, socket).serve(bufio.NewReaderSize(in, readSize)); errors.Is(err, errMalformed) {
		f.host.Complain("dropped a connection from Kong", err)
	}
}
