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

// serveConn answers one connection's commands until Kong drops it or ctx ends.
func (s *server) serveConn(ctx, requests context.Context, socket *net.UnixConn) {
	defer socket.Close()

	// At shutdown the connection is closed between commands, never during one. Kong sends a command
	// that meets a closed connection again, to the server that follows this one.
	var busy sync.Mutex
	closed := false
	defer context.AfterFunc(ctx, func() {
		busy.Lock()
		defer busy.Unlock()
		closed = true
		socket.Close()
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
		busy.Lock()
		open = !closed && s.answer(requests, conn, &call)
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
