package bridge

import (
	"net"
	"net/netip"
	"time"
)

// nginx does not tell a plugin when the client of a waiting request hangs up. So the server asks the kernel
// about the client's TCP connection. That works where the server shares Kong's network: on one host, in one
// container or in one pod. Elsewhere it finds no such connection, and the request stays.

// clientRecheck is how often the connection of a waiting request is looked at.
const clientRecheck = 100 * time.Millisecond

// A tcpState is what the kernel knows of a connection.
type tcpState int

const (
	tcpUnknown tcpState = iota // there is no such connection
	tcpOpen
	tcpClosed // by the client, but not yet by nginx
)

// watchClient ends a call's waiting when its client has left. The addresses are the client's host and
// port, and then Kong's.
func (c *conn) watchClient(id int64, addresses []string) {
	client, clientErr := netip.ParseAddrPort(net.JoinHostPort(addresses[0], addresses[1]))
	kong, kongErr := netip.ParseAddrPort(net.JoinHostPort(addresses[2], addresses[3]))
	if clientErr != nil || kongErr != nil { // Kong listens on a Unix socket
		return
	}
	c.helpers.Go(func() {
		if c.outlastsClient(id, kong, client) {
			c.abandon(id)
		}
	})
}

// outlastsClient returns when the call is no longer waiting, or with true when its client has left.
func (c *conn) outlastsClient(id int64, kong, client netip.AddrPort) bool {
	for seen := false; c.isWaiting(id); seen = true {
		state, err := stateOfTCP(kong, client)
		switch {
		case err != nil:
			return false
		case state == tcpClosed:
			return true
		case state == tcpUnknown: // if it was there, the client has reset it
			return seen
		}
		time.Sleep(clientRecheck)
	}
	return false
}

func (c *conn) isWaiting(id int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.waiting[id] != nil
}

func (c *conn) abandon(id int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	x := c.waiting[id]
	if x != nil {
		x.abandon()
	}
}
