// Package bridge is the front end for the Lua handlers in kong/lua, which take the place of Kong's
// generic plugin protocol. A request takes one round trip: its facts come in, and a verdict goes out.
//
// # The protocol
//
// Each Kong worker has two connections, which all its requests share. One is for the messages that have a
// body, so that the others never wait behind them. The server treats both alike, and never stops reading
// either.
//
// Each side first sends its [Greeting], and hangs up if the other's differs. Frames follow: eight
// hexadecimal digits give a length, and then come that many bytes of messages. A message is a table in
// the format of LuaJIT's string.buffer, which costs Kong one call to write or read.
//
// Lua sends lists. A slot is its number for a config, and an id its number for a call, which is a message
// that gets an answer. The facts are names and values in turn.
//
//	{"hello", 0, 0, serials}               this is the first connection of a worker that holds these tickets
//	{"config", 0, slot, JSON}              the config in this slot, from now on
//	{"decide", id, slot, facts...}         a call: a request
//	{"finish", id, slot, ticket, facts...} a call: how a request that was given a ticket has ended
//	{"body", id, size, content, file}      the next call's body; a long one has no content, but may have a file
//	{"piece", id, 0, bytes}                the next part of a body that the server has pulled
//	{"held", id, 0, addresses...}          the request is still waiting; this is its client's connection
//	{"missed", 0, 0, passed, refused, lost} the requests and replies that Lua had no server for
//
// The server sends maps, and an empty frame at each heartbeat, so that Lua notices if it is frozen.
//
//	{slot, needs, reply_needs}             the facts to send with the slot's calls
//	{id, status, message, ...}             an answer: an [engine.Verdict], without what is empty
//	{id}                                   an answer: the request may go on, or the ticket is settled
//	{id, more}                             an answer: call again, with these facts as well
//	{id, again}                            an answer: nothing has been done, so call again
//	{id, pull}                             there is memory for the call's body: send its pieces
//	{level, line}                          for Kong's error log
//	{goodbye}                              make no more calls; those in hand will be answered
//
// Lua keeps a "finish" until it is answered, and otherwise sends it to the next server. So the answer waits
// until the cost has gone to Redis. Two facts, in report.go, see to it that it is charged once.
package bridge

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"rate-limiting-go/plugin/engine"
)

// Protocol is the protocol's version. kong/lua/kong/plugins/rate-limiting-go/protocol.lua has it too.
const Protocol = 2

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
	host    *engine.Host
	tickets *tickets

	workers   atomic.Int64 // that are connected
	unchecked atomic.Int64 // the sum of the next two
	passed    prometheus.Counter
	refused   prometheus.Counter
}

// New returns the front end of h.
func New(h *engine.Host) *FrontEnd {
	with := promauto.With(h.Metrics)
	unchecked := with.NewCounterVec(prometheus.CounterOpts{
		Name: "unchecked_requests_total",
		Help: "Requests that the bridge passed or refused by itself, while it could not reach a server.",
	}, []string{"outcome"})
	f := &FrontEnd{
		host:    h,
		tickets: newTickets(),
		passed:  unchecked.WithLabelValues("allowed"),
		refused: unchecked.WithLabelValues("unavailable"),
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "bridge_connections",
		Help: "Kong workers that are connected through the bridge.",
	}, func() float64 { return float64(f.Workers()) })
	return f
}

// Workers returns how many Kong workers are connected.
func (f *FrontEnd) Workers() int64 { return f.workers.Load() }

// Unchecked returns how many requests Lua has decided by itself, as far as it has told this server.
func (f *FrontEnd) Unchecked() int64 { return f.unchecked.Load() }

// Serve answers a connection that [Greets], until Kong drops it, it breaks the protocol or the server
// shuts down. socket is what in and out lead to.
func (f *FrontEnd) Serve(in *bufio.Reader, out io.Writer, socket io.Closer) {
	ours := Greeting(f.host.Name)
	theirs, _ := in.ReadSlice('\n') // after an error it differs from ours, and is refused below
	_, err := io.WriteString(out, ours)
	if err != nil {
		return
	}
	if string(theirs) != ours {
		const advice = "check Kong's socket setting, and install both from one release"
		err = fmt.Errorf("the bridge says %.80q, and this server is %q: %s",
			strings.TrimSpace(string(theirs)), strings.TrimSpace(ours), advice)
		f.host.Complain("refused a connection from Kong", err)
		return
	}

	err = newConn(f, out, socket).serve(bufio.NewReaderSize(in, readSize))
	if errors.Is(err, errMalformed) {
		f.host.Complain("dropped a connection from Kong", err)
	}
}
