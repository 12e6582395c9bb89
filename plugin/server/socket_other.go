//go:build !linux

package server

import (
	"io"
	"net"
)

func quickIO(socket *net.UnixConn) io.ReadWriter { return socket }
