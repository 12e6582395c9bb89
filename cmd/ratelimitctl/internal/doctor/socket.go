package doctor

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	pb "github.com/Kong/go-pdk/server/kong_plugin_protocol"
	"google.golang.org/protobuf/proto"

	"rate-limiting-go/plugin/bridge"
	"rate-limiting-go/plugin/launcher"
)

const socketTimeout = 5 * time.Second

// A Server is a plugin server to check.
type Server struct {
	Name       string // of its plugin
	Socket     string
	WorkerUser string // whom Kong's workers run as; empty to look at the node's
}

// Socket checks that a plugin server answers in both protocols, and that Kong's workers can reach it.
func Socket(ctx context.Context, s Server, node Node) []Result {
	const check = "socket"
	info, err := os.Stat(s.Socket)
	kongs := node.Socket(s.Name)
	elsewhere := kongs != "" && !sameFile(info, s.Socket, kongs)
	switch {
	case errors.Is(err, fs.ErrNotExist) && elsewhere:
		return []Result{
			failed(check, s.Socket+" does not exist", "Kong looks for it at "+kongs+": pass that as --socket"),
		}
	case errors.Is(err, fs.ErrNotExist):
		return []Result{
			failed(
				check,
				s.Socket+" does not exist, so "+node.withoutServer(s.Name),
				s.howToStart(node, ", or pass its -socket as --socket"),
			),
		}
	case err != nil:
		return []Result{failed(check, err.Error(), "run this as root or as the user of Kong's workers")}
	case info.Mode().Type() != fs.ModeSocket:
		return []Result{failed(check, s.Socket+" is not a socket", "pass the plugin server's -socket as --socket")}
	}

	results := []Result{s.speakPDK(ctx, node)}
	if results[0].Status == OK {
		results = append(results, s.speakBridge(ctx, node))
	}
	results = append(results, access(s, info, node))
	detail, fix := "Kong looks for the socket at "+kongs, "set "+socketSetting(s.Name)+" to "+s.Socket
	switch {
	case elsewhere && node.IsHere():
		results = append(results,
			failed("socket path", detail+", so it does not reach this server", fix+", or check that socket instead"))
	case elsewhere:
		results = append(results,
			warning("socket path", detail, "if that is not this socket's path inside Kong's container, "+fix))
	}
	return results
}

// howToStart returns the remedy for a server that is not there. rest ends it for one that the user starts.
func (s Server) howToStart(node Node, rest string) string {
	if node.Servers[s.Name].Launched || launcher.Dir(filepath.Dir(s.Socket)).Socket() == s.Socket {
		return "the bridge starts this server while Kong runs; Kong's error log says why it cannot"
	}
	return "start " + s.Name + rest
}

func sameFile(info fs.FileInfo, path, other string) bool {
	otherInfo, _ := os.Stat(other) // SameFile is false for nil
	return path == other || os.SameFile(info, otherInfo)
}

func (s Server) dial(ctx context.Context) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: socketTimeout}).DialContext(ctx, "unix", s.Socket)
	if err == nil {
		_ = conn.SetDeadline(time.Now().Add(socketTimeout)) // it fails only on a closed connection
	}
	return conn, err
}

func (s Server) speakPDK(ctx context.Context, node Node) Result {
	const check = "socket"
	conn, err := s.dial(ctx)
	if errors.Is(err, fs.ErrPermission) {
		return failed(check, "you may not connect to "+s.Socket, "run this as root or as the user of Kong's workers")
	}
	if err != nil {
		return failed(check, fmt.Sprintf("nothing listens, so %s: %v", node.withoutServer(s.Name), err),
			s.howToStart(node, " again; its log says why it ended"))
	}
	defer conn.Close()
	if err := exchange(conn); err != nil {
		return failed(check, fmt.Sprintf("%s does not answer Kong's protocol: %v", s.Socket, err),
			"restart "+s.Name+", and see that no other program has its socket")
	}
	return ok(check, "%s answers Kong's protocol", s.Socket)
}

// speakBridge greets the server as the bridge does. A Kong that uses go-pdk works whatever the answer is.
func (s Server) speakBridge(ctx context.Context, node Node) Result {
	const check = "bridge protocol"
	ours := bridge.Greeting(s.Name)
	var theirs []byte
	conn, err := s.dial(ctx)
	if err == nil {
		defer conn.Close()
		if _, err := io.WriteString(conn, ours); err == nil {
			theirs, _ = bufio.NewReader(conn).ReadSlice('\n') // a server that does not know the greeting hangs up
		}
	}

	var name string
	var protocol int
	_, err = fmt.Sscanf(string(theirs), "BRDG %s protocol %d", &name, &protocol)
	result := failed(check, "",
		"install the server, the Lua files and ratelimitctl from one release, and restart the server")
	switch {
	case string(theirs) == ours:
		return ok(check, "%s speaks version %d", s.Name, bridge.Protocol)
	case err != nil:
		result.Detail = "the server does not answer the bridge's greeting"
	case name != s.Name:
		return failed(check, fmt.Sprintf("%s is the socket of %s, not of %s", s.Socket, name, s.Name),
			"give each server a socket of its own")
	default:
		result.Detail = fmt.Sprintf("the server speaks version %d, and this release speaks version %d",
			protocol, bridge.Protocol)
	}
	if _, loaded := node.Plugins.Available[s.Name]; loaded && !node.Bridged(s.Name) {
		result.Status = Warning
	}
	return result
}

// exchange sends a command that changes nothing, and checks that the reply is to it.
func exchange(conn net.Conn) error {
	const sequence, maxReply = 910, 1 << 16
	call, err := proto.Marshal(
		&pb.RpcCall{
			Sequence: sequence,
			Call:     &pb.RpcCall_CmdGetPluginNames{CmdGetPluginNames: &pb.CmdGetPluginNames{}},
		},
	)
	if err != nil {
		return err
	}
	if _, err := conn.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(call))), call...)); err != nil {
		return err
	}
	var size uint32
	if err := binary.Read(conn, binary.LittleEndian, &size); err != nil {
		return err
	}
	foreign := errors.New("its reply is in another protocol")
	if size > maxReply {
		return foreign
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(conn, frame); err != nil {
		return err
	}
	var reply pb.RpcReturn
	if proto.Unmarshal(frame, &reply) != nil || reply.GetSequence() != sequence {
		return foreign
	}
	return nil
}
