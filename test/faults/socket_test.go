package faults

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net"

	pb "github.com/Kong/go-pdk/server/kong_plugin_protocol"
	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
)

// sendValues sends a plugin server one request for each value of a header, all of which must pass.
// fields are the config of its instance.
func sendValues(socket, fields string, from, to int, value func(int) string) error {
	var record map[string]any
	if err := yaml.Unmarshal([]byte("{"+fields+"}"), &record); err != nil {
		return err
	}
	config, err := json.Marshal(record)
	if err != nil {
		return err
	}
	const workers = 32
	var group errgroup.Group
	for first := range workers {
		group.Go(func() error {
			w := dialWorker(socket)
			instance := w.start(config)
			for i := from + first; i < to; i += workers {
				if !w.access(instance, value(i)) {
					return cmp.Or(w.err, errors.New("a new client was refused"))
				}
			}
			return w.Close()
		})
	}
	return group.Wait()
}

// A worker speaks to a plugin server as one of Kong's does, for more requests than a gateway could
// carry in a test's time. It knows of one request header, and nothing else.
type worker struct {
	net.Conn
	in  *bufio.Reader
	err error // the first; the worker is useless afterwards
}

func dialWorker(socket string) *worker {
	conn, err := net.Dial("unix", socket)
	return &worker{conn, bufio.NewReader(conn), err}
}

// start starts an instance, and returns its id.
func (w *worker) start(config []byte) int32 {
	w.write(&pb.RpcCall{Call: &pb.RpcCall_CmdStartInstance{CmdStartInstance: &pb.CmdStartInstance{Config: config}}})
	var reply pb.RpcReturn
	if frame := w.read(); w.err == nil {
		w.err = proto.Unmarshal(frame, &reply)
	}
	return reply.GetInstanceStatus().GetInstanceId()
}

// access reports whether a request with this value of the header passes. If not, the connection is over.
func (w *worker) access(instance int32, header string) bool {
	w.write(
		&pb.RpcCall{
			Call: &pb.RpcCall_CmdHandleEvent{
				CmdHandleEvent: &pb.CmdHandleEvent{InstanceId: instance, EventName: "access"},
			},
		},
	)
	for {
		method := string(w.read())
		w.read() // the call's arguments, or the event's result
		switch method {
		case "":
			return w.err == nil
		case "kong.nginx.set_ctx": // the refusal
			return false
		case "kong.nginx.get_var":
			w.write(&pb.String{V: header})
		default:
			w.write(nil)
		}
	}
}

func (w *worker) write(m proto.Message) {
	var frame []byte
	if w.err == nil {
		frame, w.err = proto.Marshal(m)
	}
	if w.err == nil {
		_, w.err = w.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	}
}

func (w *worker) read() []byte {
	var size uint32
	if w.err == nil {
		w.err = binary.Read(w.in, binary.LittleEndian, &size)
	}
	frame := make([]byte, size)
	if w.err == nil {
		_, w.err = io.ReadFull(w.in, frame)
	}
	return frame
}
