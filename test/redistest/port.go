package redistest

import (
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

var handedOut sync.Map

// FreePort returns a loopback port that nothing listens on and that this process has not been given
// before. It lies below the range that the kernel uses for outgoing connections, so it stays free
// while its server starts or restarts.
func FreePort() int {
	for {
		port := 17000 + rand.IntN(15000)
		if _, taken := handedOut.LoadOrStore(port, true); taken {
			continue
		}
		if l, err := net.Listen("tcp", loopback(port)); err == nil {
			l.Close()
			return port
		}
	}
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
