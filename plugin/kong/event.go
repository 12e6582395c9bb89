package kong

import (
	"encoding/json"
	"strings"
	"time"

	pb "github.com/Kong/go-pdk/server/kong_plugin_protocol"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

// An Event is one phase of one request. Its PDK calls are queued, and go out at the next
// [Event.Wait], [Event.Exit] or [Event.End].
type Event struct {
	Phase string // "access" or "log"

	conn     *Conn
	sequence int64
}

// Event returns the event that call, a command to handle one, begins.
func (c *Conn) Event(call *pb.RpcCall) Event {
	return Event{Phase: call.GetCmdHandleEvent().GetEventName(), conn: c, sequence: call.GetSequence()}
}

func (e *Event) begin(method string, decode func([]byte) error) {
	e.conn.writeFrame([]byte(method))
	e.conn.awaited = append(e.conn.awaited, decode)
}

// Ask queues a PDK call, such as "kong.client.get_consumer". Wait fills in reply. Either message
// may be nil.
func (e *Event) Ask(method string, args, reply proto.Message) {
	if reply == nil {
		e.begin(method, nil)
	} else {
		e.begin(method, func(frame []byte) error { return proto.Unmarshal(frame, reply) })
	}
	e.conn.writeMessage(args)
}

// AskText queues a PDK call that returns a string. It is read as bytes, which have the same wire
// form: a client chooses much of this text, and protobuf refuses a string that is not UTF-8.
func (e *Event) AskText(method string, args proto.Message, reply *string) {
	e.begin(method, func(frame []byte) error {
		*reply = ""
		return eachField(frame, func(_ protowire.Number, text []byte) error {
			*reply = string(text)
			return nil
		})
	})
	e.conn.writeMessage(args)
}

// AskVar queues the reading of an nginx variable.
func (e *Event) AskVar(name string, reply *string) {
	e.AskText("kong.nginx.get_var", &pb.String{V: name}, reply)
}

// Wait sends the queued calls and reads their replies.
func (e *Event) Wait() error { return e.conn.exchange() }

// Over reports whether nothing more can be said to Kong about this request.
func (e *Event) Over() bool { return e.conn.err != nil }

// Log queues a line for Kong's error log, at a level such as "err", "warn" or "notice".
func (e *Event) Log(level, line string) {
	e.Ask("kong.log."+level, &structpb.ListValue{Values: []*structpb.Value{Text(line)}}, nil)
}

// Serialize queues a value for Kong's log serializer, which logging plugins deliver. Kong drops
// false and garbles null, so use strings and numbers.
func (e *Event) Serialize(key string, fields map[string]*structpb.Value) {
	e.Ask("kong.log.set_serialize_value", &pb.KV{K: key, V: structpb.NewStructValue(&structpb.Struct{Fields: fields})}, nil)
}

// Text returns s as a value, with U+FFFD for any bytes that are not UTF-8.
func Text(s string) *structpb.Value {
	return structpb.NewStringValue(strings.ToValidUTF8(s, "\uFFFD"))
}

// SetHeaders queues the setting of response headers.
func (e *Event) SetHeaders(h *Headers) {
	if len(h.encoded) > 0 {
		e.begin("kong.response.set_headers", nil)
		e.conn.writeFrame(h.encoded)
	}
}

// Exit answers the request in the upstream's place, with {"message": message}. Kong makes a gRPC
// status of it for a gRPC request, whose contentType the caller passes on.
func (e *Event) Exit(status int, message, contentType string, h *Headers) {
	body := []byte(message)
	if !strings.HasPrefix(contentType, "application/grpc") {
		body, _ = json.Marshal(map[string]string{"message": message}) // a string always encodes
		h.Add("Content-Type", "application/json; charset=utf-8")
	}
	args := protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), uint64(status))
	args = protowire.AppendBytes(protowire.AppendTag(args, 2, protowire.BytesType), body)
	args = protowire.AppendBytes(protowire.AppendTag(args, 3, protowire.BytesType), h.encoded)

	e.conn.writeFrame([]byte("kong.response.exit")) // Kong does not reply to this one
	e.conn.writeFrame(args)
	_ = e.Wait() // whatever became of the earlier calls, there is nothing more to do
	e.conn.err = errExited
}

// End lets the request go on, unless it is over.
func (e *Event) End() {
	if !e.Over() {
		e.conn.writeFrame(nil)
		e.conn.Return(&pb.RpcReturn{Sequence: e.sequence})
	}
}

// keepAlive is well within the 60 s of silence after which Kong gives up on a plugin.
const keepAlive = 20 * time.Second

// Hold keeps the request waiting for d, or until release is closed or sent to, and reports whether
// it waited all of d. Kong does not tell a plugin when the client has left.
func (e *Event) Hold(d time.Duration, release <-chan struct{}) (bool, error) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		select {
		case <-release:
			return false, nil
		case <-time.After(min(time.Until(end), keepAlive)):
		}
		// Any call restarts Kong's clock. One ends every hold too, as another may follow.
		e.Ask("kong.nginx.get_subsystem", nil, nil)
		if err := e.Wait(); err != nil {
			return false, err
		}
	}
	return true, nil
}
