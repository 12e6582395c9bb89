package bridge

import (
	"net"
	"testing"
	"time"
)

func TestTheKernelTellsWhetherAClientHasLeft(t *testing.T) {
	for name, c := range map[string]struct {
		listen string
		linger int
		want   tcpState
	}{
		"closed":      {listen: "127.0.0.1:0", linger: -1, want: tcpClosed},
		"reset":       {listen: "127.0.0.1:0", linger: 0, want: tcpUnknown},
		"closed IPv6": {listen: "[::1]:0", linger: -1, want: tcpClosed},
	} {
		t.Run(name, func(t *testing.T) {
			listener, err := net.Listen("tcp", c.listen)
			if err != nil {
				t.Skip(err)
			}
			defer listener.Close()
			client, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
			if err != nil {
				t.Fatal(err)
			}
			accepted, err := listener.Accept()
			if err != nil {
				t.Fatal(err)
			}
			defer accepted.Close()
			local := accepted.LocalAddr().(*net.TCPAddr).AddrPort()
			remote := accepted.RemoteAddr().(*net.TCPAddr).AddrPort()

			state, err := stateOfTCP(local, remote)
			if err != nil {
				t.Skip("this kernel does not say: ", err)
			}
			if state != tcpOpen {
				t.Fatalf("a connection that is open has the state %d", state)
			}

			_ = client.SetLinger(c.linger)
			client.Close()
			_ = accepted.SetReadDeadline(time.Now().Add(10 * time.Second))
			_, _ = accepted.Read(make([]byte, 1)) // until the news has come
			state, err = stateOfTCP(local, remote)
			if err != nil || state != c.want {
				t.Errorf("the state is %d, want %d: %v", state, c.want, err)
			}
		})
	}
}
