// Package redistest runs real Redis servers on loopback for tests: single servers, Sentinel groups
// and Clusters, with or without TLS and ACLs.
//
// The program is redis-server on PATH, or the one that REDIS_SERVER names, such as valkey-server.
package redistest

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// startTimeout is generous because tests share their machine.
const startTimeout = 30 * time.Second

// Options configure a server. The zero value is a plain server that stores nothing on disk.
type Options struct {
	Password string       // of the default user
	Cert     *Certificate // if set, the server speaks TLS only
	Config   []string     // further lines of redis.conf, such as "user app on >secret ~* +@all"

	sentinel bool
}

// A Server is one Redis process.
type Server struct {
	Port int

	opts   Options
	dir    string
	cmd    *exec.Cmd
	exited chan struct{}
	client *redis.Client
}

// New starts a server that ends with the test.
func New(t testing.TB, opts Options) *Server {
	t.Helper()
	s, err := Start(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Start starts a server and waits until it answers. The caller closes it.
func Start(opts Options) (*Server, error) {
	dir, err := os.MkdirTemp("", "redistest")
	if err != nil {
		return nil, err
	}
	s := &Server{Port: FreePort(), opts: opts, dir: dir}
	s.client = redis.NewClient(&redis.Options{
		Addr:          s.Addr(),
		Password:      opts.Password,
		TLSConfig:     s.TLSConfig(),
		DialerRetries: 1,
	})
	err = os.WriteFile(filepath.Join(dir, "redis.conf"), []byte(s.config()), 0o600)
	if err == nil {
		err = s.Restart()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) config() string {
	lines := []string{"bind 127.0.0.1", "logfile redis.log"}
	if !s.opts.sentinel {
		lines = append(lines, `save ""`, "repl-diskless-sync-delay 0")
	}
	if c := s.opts.Cert; c != nil {
		lines = append(lines, "port 0", fmt.Sprint("tls-port ", s.Port), "tls-cert-file "+c.File,
			"tls-key-file "+c.KeyFile,
			"tls-ca-cert-file "+c.File, "tls-auth-clients no", "tls-replication yes", "tls-cluster yes")
	} else {
		lines = append(lines, fmt.Sprint("port ", s.Port))
	}
	if p := s.opts.Password; p != "" {
		lines = append(lines, "requirepass "+strconv.Quote(p))
		if !s.opts.sentinel {
			lines = append(lines, "masterauth "+strconv.Quote(p))
		}
	}
	return strings.Join(append(lines, s.opts.Config...), "\n") + "\n"
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return loopback(s.Port) }

// Client returns a client that is logged in as the default user. The server owns it.
func (s *Server) Client() *redis.Client { return s.client }

// TLSConfig returns a client configuration that trusts the server, or nil without TLS.
func (s *Server) TLSConfig() *tls.Config {
	if s.opts.Cert == nil {
		return nil
	}
	return &tls.Config{RootCAs: s.opts.Cert.Pool, Certificates: []tls.Certificate{s.opts.Cert.pair}}
}

// Restart kills the server if it runs, and starts it again, empty, on the same port.
func (s *Server) Restart() error {
	s.Kill()
	args := []string{"redis.conf"}
	if s.opts.sentinel {
		args = append(args, "--sentinel")
	}
	cmd := exec.Command(cmp.Or(os.Getenv("REDIS_SERVER"), "redis-server"), args...)
	cmd.Dir = s.dir
	DieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("these tests need Redis (apt-get install redis-server, or brew install redis): %w", err)
	}
	exited := make(chan struct{})
	s.cmd = cmd
	s.exited = exited
	go func() {
		_ = cmd.Wait() // a server that fails to start is reported below, with its log
		close(exited)
	}()
	err := await("Redis to listen", func() bool {
		conn, err := net.Dial("tcp", s.Addr())
		return err == nil && conn.Close() == nil && s.client.Ping(context.Background()).Err() == nil
	})
	if err != nil {
		log, _ := os.ReadFile(filepath.Join(s.dir, "redis.log"))
		return fmt.Errorf("%w\n%s", err, log)
	}
	return nil
}

// Kill ends the process at once, as a crash would.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill() // it may have exited already
		<-s.exited
		s.cmd = nil
	}
}

// Stall freezes the process: connections are still accepted, and nothing is answered.
func (s *Server) Stall() error { return s.cmd.Process.Signal(syscall.SIGSTOP) }

// Resume ends a stall. The server then runs whatever was sent to it meanwhile.
func (s *Server) Resume() error { return s.cmd.Process.Signal(syscall.SIGCONT) }

// Close kills the server and removes its files.
func (s *Server) Close() {
	s.Kill()
	s.client.Close()
	os.RemoveAll(s.dir)
}

// await polls until ready reports true.
func await(what string, ready func() bool) error {
	for deadline := time.Now().Add(startTimeout); !ready(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %v for %s", startTimeout, what)
		}
	}
	return nil
}
