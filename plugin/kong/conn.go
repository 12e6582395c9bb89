// Package kong speaks the socket protocol between Kong and an external plugin, in go-pdk's wire types.
//
// Kong sends a command; for an event the plugin then makes PDK calls, which Kong answers in order,
// and ends the event. Kong's worker is the scarce resource, and each wait for a reply costs it a trip
// through its event loop. So unlike go-pdk's own bridge, an [Event] writes calls together and waits
// only when it needs an answer.
package kong

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	pb "github.com/Kong/go-pdk/server/kong_plugin_protocol"
	"google.golang.org/protobuf/proto"
)

// MaxFrame is the size of the largest message that a Conn accepts.
const MaxFrame = 2 << 20

// ErrFrameTooLarge reports a message beyond MaxFrame.
var ErrFrameTooLarge = fmt.Errorf("a message from Kong is larger than %d bytes", MaxFrame)

// errExited is a connection's state after kong.response.exit, upon which Kong abandons it.
var errExited = errors.New("the request has been answered")

// A Conn is one connection from a Kong worker. It is used by one goroutine.
type Conn struct {
	in  *bufio.Reader
	out io.Writer

	unsent  []byte
	awaited []func([]byte) error // how to decode each reply that Kong owes; nil to drop it
	err     error                // why the connection can no longer be used
}

// NewConn wraps a connection.
func NewConn(rw io.ReadWriter) *Conn {
	return &Conn{in: bufio.NewReaderSize(rw, 1024), out: rw, unsent: make([]byte, 0, 1024)}
}

// Next waits for Kong's next command. After an error the connection must be closed.
func (c *Conn) Next(call *pb.RpcCall) error {
	if c.err != nil {
		return c.err
	}
	size, err := c.readSize()
	if err != nil {
		return err
	}
	if size > MaxFrame {
		return ErrFrameTooLarge
	}
	return c.readFrame(size, func(frame []byte) error { return proto.Unmarshal(frame, call) })
}

// Return answers a command. For an event, call [Event.End] instead.
func (c *Conn) Return(reply *pb.RpcReturn) {
	c.writeMessage(reply)
	_ = c.exchange() // nothing that is still awaited is decoded, and Next reports a broken connection
}

func (c *Conn) writeFrame(frame []byte) {
	c.unsent = append(binary.LittleEndian.AppendUint32(c.unsent, uint32(len(frame))), frame...)
}

// writeMessage queues m, or an empty frame for nil.
func (c *Conn) writeMessage(m proto.Message) {
	c.writeFrame(nil)
	start := len(c.unsent)
	// Only text that is not UTF-8 can fail, and callers clean theirs. The frame would stay empty.
	if framed, err := (proto.MarshalOptions{}).MarshalAppend(c.unsent, m); err == nil {
		binary.LittleEndian.PutUint32(framed[start-4:], uint32(len(framed)-start))
		c.unsent = framed
	}
}

// exchange sends what is queued and reads every reply that is owed. A reply that cannot be used
// leaves the connection in step, because closing it would make Kong replay the event without end.
func (c *Conn) exchange() error {
	if c.err == nil && len(c.unsent) > 0 {
		_, c.err = c.out.Write(c.unsent)
	}
	var unusable error
	for _, decode := range c.awaited {
		if c.err == nil {
			unusable = errors.Join(unusable, c.readReply(decode))
		}
	}
	clear(c.awaited)
	c.unsent, c.awaited = c.unsent[:0], c.awaited[:0]
	if c.err != nil {
		return c.err
	}
	return unusable
}

func (c *Conn) readReply(decode func([]byte) error) error {
	size, err := c.readSize()
	switch {
	case err != nil:
		return err
	case decode == nil:
		_, c.err = c.in.Discard(size)
		return nil
	case size > MaxFrame:
		_, c.err = c.in.Discard(size)
		return ErrFrameTooLarge
	}
	return c.readFrame(size, decode)
}

func (c *Conn) readSize() (size int, err error) {
	err = c.readFrame(4, func(prefix []byte) error {
		size = int(binary.LittleEndian.Uint32(prefix))
		return nil
	})
	return size, err
}

// readFrame passes the next size bytes to decode, which must not keep them.
func (c *Conn) readFrame(size int, decode func([]byte) error) error {
	var frame []byte
	if size > c.in.Size() {
		frame = make([]byte, size)
		_, c.err = io.ReadFull(c.in, frame)
	} else if frame, c.err = c.in.Peek(size); c.err == nil {
		_, _ = c.in.Discard(size) // it is buffered, and stays in place until the next read
	}
	if c.err != nil {
		return c.err
	}
	return decode(frame)
}
