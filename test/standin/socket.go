package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	wire "github.com/Kong/go-pdk/server/kong_plugin_protocol"
	"google.golang.org/protobuf/proto"
)

// silenceLimit is how long Kong waits for each frame.
const silenceLimit = 60 * time.Second

// A pool is the kept-alive connections to one plugin server.
type pool struct {
	socket   string
	sequence atomic.Int64

	mu   sync.Mutex
	idle []*net.UnixConn
}

// A pdkFunc answers one PDK call.
type pdkFunc func(method string, args []byte) (reply []byte, err error)

// call makes one call. For an event, answer serves the plugin's PDK calls until it sends an empty
// frame. Any error, errExited included, drops the connection without another word.
func (p *pool) call(call *wire.RpcCall, answer pdkFunc) (*wire.RpcReturn, error) {
	conn, err := p.get()
	if err != nil {
		return nil, fmt.Errorf("trying to connect: %w", err)
	}
	call.Sequence = p.sequence.Add(1)
	reply, err := exchange(conn, call, answer)
	if err != nil {
		conn.Close()
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, conn)
	return reply, nil
}

func exchange(conn net.Conn, call *wire.RpcCall, answer pdkFunc) (*wire.RpcReturn, error) {
	frame, err := proto.Marshal(call)
	if err != nil {
		return nil, err
	}
	if err := writeFrame(conn, frame); err != nil {
		return nil, err
	}
	if answer != nil {
		if err := servePDK(conn, answer); err != nil {
			return nil, err
		}
	}
	frame, err = readFrame(conn)
	if err != nil {
		return nil, err
	}
	reply := &wire.RpcReturn{}
	if err := proto.Unmarshal(frame, reply); err != nil {
		return nil, err
	}
	if reply.GetSequence() != call.GetSequence() {
		return nil, fmt.Errorf("reply %d to call %d", reply.GetSequence(), call.GetSequence())
	}
	return reply, nil
}

func servePDK(conn net.Conn, answer pdkFunc) error {
	for {
		method, err := readFrame(conn)
		if err != nil || len(method) == 0 {
			return err
		}
		args, err := readFrame(conn)
		if err != nil {
			return err
		}
		reply, err := answer(string(method), args)
		if err != nil {
			return err
		}
		if err := writeFrame(conn, reply); err != nil {
			return err
		}
	}
}

func (p *pool) get() (*net.UnixConn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 {
		conn := p.idle[len(p.idle)-1]
		p.idle = p.idle[:len(p.idle)-1]
		if isQuiet(conn) {
			return conn, nil
		}
		conn.Close()
	}
	return net.DialUnix("unix", nil, &net.UnixAddr{Name: p.socket})
}

// isQuiet reports whether an idle connection is still open and has nothing to read. Like nginx, the
// pool discards any other.
func isQuiet(conn *net.UnixConn) (quiet bool) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	err = raw.Control(func(fd uintptr) {
		_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
		quiet = errors.Is(err, syscall.EAGAIN)
	})
	return err == nil && quiet
}

func writeFrame(conn net.Conn, frame []byte) error {
	_, err := conn.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	return err
}

func readFrame(conn net.Conn) ([]byte, error) {
	var size uint32
	if err := conn.SetReadDeadline(time.Now().Add(silenceLimit)); err != nil {
		return nil, err
	}
	if err := binary.Read(conn, binary.LittleEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(conn, frame)
	return frame, err
}
