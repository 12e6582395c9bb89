package redistest

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A Proxy stands before a server that does not use TLS, and causes the faults that depend on which
// command is passing. For those of the network alone there is toxiproxy.
type Proxy struct {
	Port int

	mu      sync.Mutex
	target  string
	refused []string
	loss    Loss
	delay   time.Duration

	lost, accepted atomic.Int64
}

// A Loss is what becomes of a script's reply, after Redis has run the script.
type Loss int

// The losses.
const (
	NoLoss  Loss = iota
	Silence      // the connection stays open and delivers nothing more
	HangUp       // the connection is closed
)

// NewProxy starts a proxy that ends with the test.
func NewProxy(t testing.TB, target *Server) *Proxy {
	t.Helper()
	p := &Proxy{Port: FreePort(), target: target.Addr()}
	listener, err := net.Listen("tcp", p.Addr())
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			p.accepted.Add(1)
			go p.serve(client)
		}
	}()
	return p
}

// Addr returns the proxy's host and port.
func (p *Proxy) Addr() string { return loopback(p.Port) }

// Retarget sends new connections to another server and leaves the open ones as they are, as a
// change of DNS does.
func (p *Proxy) Retarget(target *Server) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target.Addr()
}

// Refuse makes the proxy hang up on these commands, given in lower case, as twemproxy does.
func (p *Proxy) Refuse(commands ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refused = commands
}

// Lose sets what becomes of the replies to scripts that are sent from now on.
func (p *Proxy) Lose(loss Loss) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.loss = loss
}

// Delay holds back each reply for d.
func (p *Proxy) Delay(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = d
}

// Accepted returns how many connections clients have opened.
func (p *Proxy) Accepted() int { return int(p.accepted.Load()) }

// Lost returns how many times Redis has answered in vain.
func (p *Proxy) Lost() int { return int(p.lost.Load()) }

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	target := p.target
	p.mu.Unlock()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()

	loss := NoLoss // of this connection
	go func() {
		defer client.Close()
		for reply := make([]byte, 32<<10); ; {
			n, err := server.Read(reply)
			p.mu.Lock()
			fate, delay := loss, p.delay
			p.mu.Unlock()
			time.Sleep(delay)
			if fate == NoLoss {
				_, _ = client.Write(reply[:n]) // the loop below notices a client that has left
			} else if n > 0 {
				p.lost.Add(1)
			}
			if err != nil || fate == HangUp {
				return
			}
		}
	}()

	for in := bufio.NewReader(client); ; {
		name, command, err := readCommand(in)
		p.mu.Lock()
		refused := slices.Contains(p.refused, name)
		if strings.HasPrefix(name, "eval") && loss == NoLoss {
			loss = p.loss
		}
		p.mu.Unlock()
		if err != nil || refused {
			return
		}
		if _, err := server.Write(command); err != nil {
			return
		}
	}
}

// readCommand returns the next command's name, in lower case, and all its bytes.
func readCommand(in *bufio.Reader) (name string, command []byte, err error) {
	length := func() (int, error) {
		line, err := in.ReadString('\n')
		if err != nil {
			return 0, fmt.Errorf("reading a command: %w", err)
		}
		command = append(command, line...)
		return strconv.Atoi(strings.TrimSpace(line[1:]))
	}
	words, err := length()
	for i := range words {
		size, err := length()
		if err != nil {
			return "", nil, err
		}
		word := make([]byte, size+len("\r\n"))
		if _, err := io.ReadFull(in, word); err != nil {
			return "", nil, err
		}
		command = append(command, word...)
		if i == 0 {
			name = strings.ToLower(string(word[:size]))
		}
	}
	return name, command, err
}
