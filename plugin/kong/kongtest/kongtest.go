// Package kongtest plays Kong's side of one event, in memory, and records what the plugin asked.
package kongtest

import (
	"bytes"
	"encoding/binary"
	"strings"

	pb "github.com/Kong/go-pdk/server/kong_plugin_protocol"
	"google.golang.org/protobuf/proto"

	"rate-limiting-go/plugin/kong"
)

// A Kong answers PDK calls from a table.
type Kong struct {
	// Replies are by method, without "kong.". A method that is missing gets an empty reply.
	Replies map[string]proto.Message

	// Trips lists the methods of each write, joined by spaces. The end of the event is "end".
	Trips []string

	// Args holds the arguments that each method was last called with.
	Args map[string][]byte

	replies bytes.Buffer
}

// Access returns an access event on a new connection to k.
func (k *Kong) Access() *kong.Event {
	k.Trips, k.Args = nil, map[string][]byte{}
	e := kong.NewConn(k).Event(&pb.RpcCall{Call: &pb.RpcCall_CmdHandleEvent{CmdHandleEvent: &pb.CmdHandleEvent{EventName: "access"}}})
	return &e
}

// Frame returns m as it travels on the socket.
func Frame(m proto.Message) []byte {
	body, _ := proto.Marshal(m) // tests pass valid messages
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(body))), body...)
}

func (k *Kong) Read(p []byte) (int, error) { return k.replies.Read(p) }

func (k *Kong) Write(p []byte) (int, error) {
	sent := bytes.NewBuffer(p)
	next := func() []byte { return bytes.Clone(sent.Next(int(binary.LittleEndian.Uint32(sent.Next(4))))) }
	var methods []string
	for sent.Len() > 0 {
		method := strings.TrimPrefix(string(next()), "kong.")
		if method == "" {
			method = "end"
		} else if method != "response.exit" {
			k.replies.Write(Frame(k.Replies[method]))
		}
		methods, k.Args[method] = append(methods, method), next()
	}
	k.Trips = append(k.Trips, strings.Join(methods, " "))
	return len(p), nil
}
