package server

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	pb "github.com/Kong/go-pdk/server/kong_plugin_protocol"
	"google.golang.org/protobuf/proto"

	"rate-limiting-go/plugin/engine"
)

type idleRuntime struct{}

func (idleRuntime) NewEngine([]byte) (engine.Engine, error) { return nil, os.ErrInvalid }
func (idleRuntime) Close(context.Context) error             { return nil }

func TestThePluginLearnsHowKongReachesIt(t *testing.T) {
	started := make(chan *Env, 1)
	plugin := Plugin{Name: "p", Start: func(env *Env) (Runtime, error) {
		started <- env
		return idleRuntime{}, nil
	}}
	opts := Options{Socket: filepath.Join(t.TempDir(), "s"), SocketMode: 0o600}
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- Serve(ctx, plugin, opts, io.Discard) }()
	env := <-started
	if got := env.FrontEnd(); got != "" {
		t.Errorf("before any connection, the front end is %q", got)
	}

	var conn net.Conn
	eventually(t, "the server listens", func() bool {
		conn, _ = net.Dial("unix", env.Socket)
		return conn != nil
	})
	defer conn.Close()
	_, err := io.WriteString(conn, startInstance(t))
	if err != nil {
		t.Fatal(err)
	}
	eventually(t, "the front end is go-pdk", func() bool { return env.FrontEnd() == "go-pdk" })

	stop()
	err = <-ended
	if err != nil {
		t.Error(err)
	}
}

// startInstance returns the frame with which Kong begins to use go-pdk's protocol.
func startInstance(t *testing.T) string {
	start := &pb.CmdStartInstance{Name: "p", Config: []byte("{}")}
	call, err := proto.Marshal(&pb.RpcCall{Call: &pb.RpcCall_CmdStartInstance{CmdStartInstance: start}})
	if err != nil {
		t.Fatal(err)
	}
	return string(binary.LittleEndian.AppendUint32(nil, uint32(len(call)))) + string(call)
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(30 * time.Second)
	for !done() {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}
