package redisconn

import (
	"context"
	"errors"
	"net"
	"syscall"
)

// retireConnections has every open connection replaced before its next use, so that Redis's name is looked up again.
// Calls in flight go on undisturbed. A Cluster's connections stay, as its slots say where the primaries are.
func (c *Client) retireConnections() {
	c.generation.Add(1)
	c.reconnects.Add(1)
}

func (c *Client) dialRetirable(ctx context.Context, network, addr string) (net.Conn, error) {
	generation := c.generation.Load()
	conn, err := c.dial(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return retirableConn{Conn: conn, client: c, generation: generation}, nil
}

// A retirableConn fails the health check of go-redis's pool once it is retired. The pool has no other way to be
// emptied.
type retirableConn struct {
	net.Conn
	client     *Client
	generation int64
}

var errRetired = errors.New("the connection may lead to a former primary")

// SyscallConn is what the pool calls before it hands out a connection.
func (c retirableConn) SyscallConn() (syscall.RawConn, error) {
	if c.generation != c.client.generation.Load() {
		return nil, errRetired
	}
	return hiddenSocket{}, nil
}

// A hiddenSocket spares each pipeline the system call with which the pool would peek at the socket.
type hiddenSocket struct{}

func (hiddenSocket) Control(func(uintptr)) error    { return errors.ErrUnsupported }
func (hiddenSocket) Read(func(uintptr) bool) error  { return nil }
func (hiddenSocket) Write(func(uintptr) bool) error { return errors.ErrUnsupported }
