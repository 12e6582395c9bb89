// Package pdk is the front end that needs nothing in Kong but a binary. It speaks the socket protocol
// between Kong and an external plugin, in go-pdk's wire types.
//
// Kong sends a command; for an event the plugin then makes PDK calls, which Kong answers in order,
// and ends the event. Kong's worker is the scarce resource, and each wait for a reply costs it a trip
// through its event loop. So unlike go-pdk's own client, this package writes calls together and waits
// only when it needs an answer.
package pdk

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	pb "github.com/Kong/go-pdk/server/kong_plugin_protocol"
	"google.golang.org/protobuf/proto"
)

// maxFrame is the size of the largest message that a conn accepts.
const maxFrame = 2 << 20

// errFrameTooLarge reports a message beyond maxFrame.
var errFrameTooLarge = fmt.Errorf("a message from Kong is larger than %d bytes", maxFrame)

// errExited is a connection's state after kong.response.exit, upon which Kong abandons it.
var errExited = errors.New("the request has been answered")

// A conn is one connection from a Kong worker. It is used by one goroutine.
type conn struct {
	in  *bufio.Reader
	out io.Writer

	unsent  []byte
	awaited []func([]byte) error // how to decode each reply that Kong owes; nil to drop it
	unread  int                  // the bytes of a body that Kong is sending, if it has not been loaded
	err     error                // why the connection can no longer be used
}

// next waits for Kong's next command. After an error the connection must be closed.
func (c *conn) next(call *pb.RpcCall) error {
	if c.err != nil {
		return c.err
	}
	size, err := c.readSize()
	if err != nil {
		return err
	}
	if size > maxFrame {
		return errFrameTooLarge
	}
	return c.readFrame(size, func(frame []byte) error { return proto.Unmarshal(frame, call) })
}

// reply answers a command, or ends an event.
func (c *conn) reply(m *pb.RpcReturn) {
	c.writeMessage(m)
	_ = c.exchange() // nothing that is still awaited is decoded, and next reports a broken connection
}

func (c *conn) writeFrame(frame []byte) {
	c.unsent = append(binary.LittleEndian.AppendUint32(c.unsent, uint32(len(frame))), frame...)
}

// writeMessage queues m, or an empty frame for nil.
func (c *conn) writeMessage(m proto.Message) {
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
func (c *conn) exchange() error {
	if c.err == nil && c.unread > 0 {
		_, c.err = c.in.Discard(c.unread)
		c.unread = 0
	}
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
	c.unsent = c.unsent[:0]
	c.awaited = c.awaited[:0]
	if c.err != nil {
		return c.err
	}
	return unusable
}

func (c *conn) readReply(decode func([]byte) error) error {
	size, err := c.readSize()
	switch {
	case err != nil:
		return err
	case decode == nil, size > maxFrame: // only another plugin's entry in kong.ctx.shared can be so long
		_, c.err = c.in.Discard(size)
		return nil
	}
	return c.readFrame(size, decode)
}

func (c *conn) readSize() (size int, err error) {
	err = c.readFrame(4, func(prefix []byte) error {
		size = int(binary.LittleEndian.Uint32(prefix))
		return nil
	})
	return size, err
}

// readFrame passes the next size bytes to decode, which must not keep them.
func (c *conn) readFrame(size int, decode func([]byte) error) error {
	var frame []byte
	if size > c.in.Size() {
		frame = make([]byte, size)
		_, c.err = io.ReadFull(c.in, frame)
	} else {
		frame, c.err = c.in.Peek(size)
		_, _ = c.in.Discard(len(frame)) // it is buffered, and stays in place until the next read
	}
	if c.err != nil {
		return c.err
	}
	return decode(frame)
}
