package pdk

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"

	pb "github.com/Kong/go-pdk/server/kong_plugin_protocol"

	"rate-limiting-go/plugin/engine"
)

// A FrontEnd serves Kong's generic plugin protocol.
type FrontEnd struct {
	host      *engine.Host
	instances *instances
	ticketKey string // in kong.ctx.shared
	used      atomic.Bool
}

// New returns the front end of h.
func New(h *engine.Host) *FrontEnd {
	return &FrontEnd{host: h, instances: newInstances(), ticketKey: strings.ReplaceAll(h.Name, "-", "_") + "_ticket"}
}

// Used reports whether Kong has started an instance through this front end.
func (f *FrontEnd) Used() bool { return f.used.Load() }

// A HalfCloser is a socket that can stop writing and go on reading.
type HalfCloser interface{ CloseWrite() error }

// Serve answers one connection's commands until Kong drops it or the server shuts down. The caller
// then closes it.
//
// How it ends decides what Kong does. An event that is read whole and left unanswered is sent again,
// on another connection. Any other command then fails its request. Worse, a write to a closed socket
// can leave a Kong worker stuck on that config for ten seconds. So events are turned away first, and
// an idle connection is only half closed, which Kong answers by closing it.
func (f *FrontEnd) Serve(in *bufio.Reader, out io.Writer, socket HalfCloser) {
	var busy sync.Mutex
	defer context.AfterFunc(f.host.Parting, func() {
		busy.Lock()
		defer busy.Unlock()
		_ = socket.CloseWrite() // it may be closed already
	})()

	e := &event{conn: conn{in: in, out: out}, frontEnd: f}
	var call pb.RpcCall
	for open := true; open; {
		if err := e.next(&call); err != nil {
			if errors.Is(err, errFrameTooLarge) {
				f.host.Complain("refused a command", err)
			}
			return
		}
		cutoff := f.host.Parting
		if call.GetCmdHandleEvent() != nil {
			cutoff = f.host.Draining
		}
		busy.Lock()
		open = cutoff.Err() == nil && f.answer(e, &call)
		busy.Unlock()
	}
}

// answer carries out one command, and reports whether the connection stays open.
func (f *FrontEnd) answer(e *event, call *pb.RpcCall) bool {
	reply := &pb.RpcReturn{Sequence: call.GetSequence()}
	status := func(id int32) {
		reply.Return = &pb.RpcReturn_InstanceStatus{InstanceStatus: &pb.InstanceStatus{InstanceId: id}}
	}
	switch command := call.GetCall().(type) {
	case *pb.RpcCall_CmdHandleEvent:
		in, ok := f.instances.Get(command.CmdHandleEvent.GetInstanceId())
		if !ok {
			return false // the only way to make Kong start the instance again
		}
		if !e.handle(in, command.CmdHandleEvent.GetEventName()) {
			return false
		}
	case *pb.RpcCall_CmdStartInstance:
		f.used.Store(true)
		status(f.instances.add(f.host.Start(command.CmdStartInstance.GetConfig())))
	case *pb.RpcCall_CmdCloseInstance:
		f.instances.Delete(command.CmdCloseInstance.GetInstanceId())
		status(command.CmdCloseInstance.GetInstanceId())
	}
	e.reply(reply)
	return true
}
