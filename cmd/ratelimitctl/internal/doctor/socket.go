package doctor

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"time"

	pb "github.com/Kong/go-pdk/server/kong_plugin_protocol"
	"google.golang.org/protobuf/proto"
)

const socketTimeout = 5 * time.Second

// Socket checks that a plugin server answers at path, and that Kong's workers can reach it. They
// run as workerUser, or if that is empty as the node's workers are seen to.
func Socket(ctx context.Context, path, workerUser string, node Node) []Result {
	const check = "socket"
	info, err := os.Stat(path)
	elsewhere := node.socket() != "" && !sameFile(info, path, node.socket())
	switch {
	case errors.Is(err, fs.ErrNotExist) && elsewhere:
		return []Result{failed(check, path+" does not exist", "Kong looks for it at "+node.socket()+": pass that as --socket")}
	case errors.Is(err, fs.ErrNotExist):
		return []Result{failed(check, path+" does not exist, so Kong answers 500", "start rate-limiting-go, or pass its -socket as --socket")}
	case err != nil:
		return []Result{failed(check, err.Error(), "run this as root or as the user of Kong's workers")}
	case info.Mode().Type() != fs.ModeSocket:
		return []Result{failed(check, path+" is not a socket", "pass the plugin server's -socket as --socket")}
	}

	results := []Result{greet(ctx, path), access(path, info, workerUser, node)}
	if elsewhere {
		results = append(results, warning("socket path", "Kong looks for the socket at "+node.socket(),
			"unless that is this socket as Kong's container sees it, set pluginserver_rate_limiting_go_socket to "+path))
	}
	return results
}

func sameFile(info fs.FileInfo, path, other string) bool {
	otherInfo, _ := os.Stat(other) // SameFile is false for nil
	return path == other || os.SameFile(info, otherInfo)
}

func greet(ctx context.Context, path string) Result {
	const check = "socket"
	conn, err := (&net.Dialer{Timeout: socketTimeout}).DialContext(ctx, "unix", path)
	if errors.Is(err, fs.ErrPermission) {
		return failed(check, "you may not connect to "+path, "run this as root or as the user of Kong's workers")
	}
	if err != nil {
		return failed(check, fmt.Sprintf("nothing listens, so Kong answers 500: %v", err), "start rate-limiting-go again; its log says why it ended")
	}
	defer conn.Close()
	if err := exchange(conn); err != nil {
		return failed(check, fmt.Sprintf("%s does not answer Kong's protocol: %v", path, err),
			"restart rate-limiting-go, and see that no other program has its socket")
	}
	return ok(check, "%s answers Kong's protocol", path)
}

// exchange sends a command that changes nothing, and checks that the reply is to it.
func exchange(conn net.Conn) error {
	const sequence, maxReply = 910, 1 << 16
	if err := conn.SetDeadline(time.Now().Add(socketTimeout)); err != nil {
		return err
	}
	call, err := proto.Marshal(&pb.RpcCall{Sequence: sequence, Call: &pb.RpcCall_CmdGetPluginNames{CmdGetPluginNames: &pb.CmdGetPluginNames{}}})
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
