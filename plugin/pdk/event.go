package pdk

import (
	"errors"

	pb "github.com/Kong/go-pdk/server/kong_plugin_protocol"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
)

// An event is the phase of a request that a connection is busy with. It is an [engine.Exchange]. Its PDK
// calls are queued, and go out when it needs an answer or ends.
type event struct {
	conn
	frontEnd *FrontEnd

	known     []learned // the facts that have been asked for
	unusable  error     // the first reply that could not be used
	lacksBody bool      // the engine has asked for it
	body      *engine.Body
}

// handle runs one phase of a request, up to the end of its PDK calls. It reports false if it has left the
// request for the next server.
func (e *event) handle(in *engine.Instance, phase string) bool {
	defer e.reset()
	e.relay()
	if phase == "log" {
		e.finish(in)
	} else if errors.Is(e.decide(in), engine.ErrClosing) {
		return false
	}
	e.relay()
	e.writeFrame(nil)
	return true
}

func (e *event) reset() {
	clear(e.known)
	e.known = e.known[:0]
	e.unusable = nil
	e.lacksBody = false
	e.body = nil
}

func (e *event) decide(in *engine.Instance) error {
	err := in.Handle(e)
	if errors.Is(err, facts.ErrLater) {
		e.fetchBody()
		return in.Handle(e)
	}
	return err
}

// finish gives back the request's ticket. Kong sends a log event for every request, even one that has none.
func (e *event) finish(in *engine.Instance) {
	e.request(ticketFact)
	e.Prefetch(in.Needs().Reply)
	ticket := e.Get(ticketFact)
	if ticket != "" {
		in.Finish(ticket, e)
	}
}

// relay queues the server's log lines for Kong's. A plugin can call kong.log only during a request.
func (e *event) relay() {
	if e.err != nil {
		return
	}
	for _, line := range e.frontEnd.host.Relay.Take() {
		parts := []*structpb.Value{structpb.NewStringValue(line.Text)}
		e.call("kong.log."+line.Level, &structpb.ListValue{Values: parts}, nil)
	}
}

// call queues a PDK call. args may be nil, and so may decode if the reply is of no interest.
func (e *event) call(method string, args proto.Message, decode func(reply []byte) error) {
	e.begin(method, decode)
	e.writeMessage(args)
}

func (e *event) begin(method string, decode func(reply []byte) error) {
	e.writeFrame([]byte(method))
	e.awaited = append(e.awaited, decode)
}

// wait sends the queued calls and reads their replies.
func (e *event) wait() {
	err := e.exchange()
	if e.unusable == nil {
		e.unusable = err
	}
}

// Err implements [facts.Source].
func (e *event) Err() error {
	switch {
	case e.err != nil:
		return engine.ErrGone
	case e.lacksBody:
		return facts.ErrLater
	}
	return e.unusable
}

// Gone implements [engine.Exchange]. Kong does not tell a plugin server when the client has left.
func (e *event) Gone() <-chan struct{} { return nil }

// KeepAlive implements [engine.Exchange]. Any call restarts Kong's clock.
func (e *event) KeepAlive() error {
	e.call("kong.nginx.get_subsystem", nil, nil)
	e.wait()
	return e.err
}

func text(s string) *pb.String { return &pb.String{V: s} }
