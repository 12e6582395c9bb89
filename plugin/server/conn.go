package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"runtime/debug"
	"sync"

	pb "github.com/Kong/go-pdk/server/kong_plugin_protocol"

	"rate-limiting-go/plugin/kong"
)

// serveConn answers one connection's commands until Kong drops it or the server shuts down.
//
// How it ends decides what Kong does. An event that is read whole and left unanswered is sent again,
// on another connection. Any other command then fails its request. Worse, a write to a closed socket
// can leave a Kong worker stuck on that config for ten seconds. So events are turned away first, and
// an idle connection is only half closed, which Kong answers by closing it.
func (s *server) serveConn(until stages, socket *net.UnixConn) {
	defer socket.Close()
	var busy sync.Mutex
	defer context.AfterFunc(until.parting, func() {
		busy.Lock()
		defer busy.Unlock()
		_ = socket.CloseWrite() // it may be closed already
	})()

	conn := kong.NewConn(quickIO(socket))
	var call pb.RpcCall
	for open := true; open; {
		if err := conn.Next(&call); err != nil {
			if errors.Is(err, kong.ErrFrameTooLarge) {
				s.complain.Do(func() { s.log.Error("refused a command", "error", err) })
			}
			return
		}
		cutoff := until.parting
		if call.GetCmdHandleEvent() != nil {
			cutoff = until.draining
		}
		busy.Lock()
		open = cutoff.Err() == nil && s.answer(until.aborting, conn, &call)
		busy.Unlock()
	}
}

// answer carries out one command, and reports whether the connection stays open.
func (s *server) answer(ctx context.Context, conn *kong.Conn, call *pb.RpcCall) bool {
	status := func(id int32) {
		conn.Return(&pb.RpcReturn{
			Sequence: call.GetSequence(),
			Return:   &pb.RpcReturn_InstanceStatus{InstanceStatus: &pb.InstanceStatus{InstanceId: id}},
		})
	}
	switch command := call.GetCall().(type) {
	case *pb.RpcCall_CmdHandleEvent:
		in, ok := s.instances.Get(command.CmdHandleEvent.GetInstanceId())
		if !ok {
			return false // the only way to make Kong start the instance again
		}
		event := conn.Event(call)
		s.handle(ctx, in, &event)
	case *pb.RpcCall_CmdStartInstance:
		status(s.instances.start(command.CmdStartInstance.GetConfig()))
	case *pb.RpcCall_CmdCloseInstance:
		s.instances.Delete(command.CmdCloseInstance.GetInstanceId())
		status(command.CmdCloseInstance.GetInstanceId())
	default: // Kong sends no other
		conn.Return(&pb.RpcReturn{Sequence: call.GetSequence()})
	}
	return true
}

// handle gives an event exactly one answer, whatever its instance does.
func (s *server) handle(ctx context.Context, in *instance, e *kong.Event) {
	s.relay.forward(e)
	err := in.err
	if err == nil {
		err = s.recovering(ctx, in, e)
	}
	if err != nil && !e.Over() {
		s.errors.Inc()
		in.complain.Do(func() { s.log.Error("cannot handle a request", "error", err) })
		s.relay.forward(e)
		if e.Phase == "access" {
			e.Exit(http.StatusInternalServerError, "An unexpected error occurred", "", &kong.Headers{})
		}
	}
	if !e.Over() {
		s.relay.forward(e)
	}
	e.End()
}

func (s *server) recovering(ctx context.Context, in *instance, e *kong.Event) (err error) {
	defer func() {
		if value := recover(); value != nil {
			s.panics.Inc()
			err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
		}
	}()
	return in.Handle(ctx, e)
}
