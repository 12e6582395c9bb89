package pdk

import (
	"time"

	pb "github.com/Kong/go-pdk/server/kong_plugin_protocol"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
)

// An event is the phase of a request that a connection is busy with. It is a [engine.Exchange]. Its PDK
// calls are queued, and go out when it needs an answer or ends.
type event struct {
	conn
	frontEnd *FrontEnd

	known    []learned // the facts that have been asked for
	unusable error     // the first reply that could not be used
}

// handle runs one phase of a request, up to the end of its PDK calls.
func (e *event) handle(in *engine.Instance, phase string) {
	clear(e.known)
	e.known, e.unusable = e.known[:0], nil
	e.relay()
	if phase == "log" {
		e.finish(in)
	} else {
		in.Handle(e)
	}
	e.relay()
	e.writeFrame(nil)
}

// finish gives back the request's ticket. Kong sends a log event for every request, even one that has none.
func (e *event) finish(in *engine.Instance) {
	ticket := facts.Fact("shared:" + e.frontEnd.ticketKey)
	e.request(ticket)
	e.Prefetch(in.Needs().Reply)
	if text := e.Get(ticket); text != "" {
		in.Finish(text, e)
	}
}

// relay queues the server's log lines for Kong's. A plugin can call kong.log only during a request.
func (e *event) relay() {
	if e.err != nil {
		return
	}
	for _, line := range e.frontEnd.host.Relay.Take() {
		e.call("kong.log."+line.Level, &structpb.ListValue{Values: []*structpb.Value{structpb.NewStringValue(line.Text)}}, nil)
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
	if err := e.exchange(); e.unusable == nil {
		e.unusable = err
	}
}

// Err implements [facts.Source].
func (e *event) Err() error {
	if e.err != nil {
		return engine.ErrGone
	}
	return e.unusable
}

// keepAlive is well within the 60 s of silence after which Kong gives up on a plugin.
const keepAlive = 20 * time.Second

// Hold implements [engine.Exchange]. Kong does not tell a plugin server when the client has left.
func (e *event) Hold(d time.Duration, ready, release <-chan struct{}) (bool, error) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		select {
		case <-ready:
			end = time.Now()
		case <-release:
			return false, nil
		case <-time.After(min(time.Until(end), keepAlive)):
		}
		// Any call restarts Kong's clock. One ends every hold too, as another may follow.
		e.call("kong.nginx.get_subsystem", nil, nil)
		if e.wait(); e.err != nil {
			return false, engine.ErrGone
		}
	}
	return true, nil
}

func text(s string) *pb.String { return &pb.String{V: s} }
