package harness

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// The plugins that this module builds.
const (
	limiterName      = "rate-limiting-go"
	backpressureName = "backpressure-go"
)

var errNotOurs = errors.New("the harness is not running this process")

// A Server is one node's plugin server. When Kong or Compose runs it, only Metrics works. When the bridge
// runs it, so do PID, Stop, Kill and Freeze, and its log is part of the node's.
type Server struct {
	Name        string
	Socket      string
	MetricsAddr string // empty for one of Options.Plugins

	// Path, Flags and Env may be changed between one start and the next.
	Path       string
	Flags, Env []string

	node *Node
	log  string
	proc *process
}

func (n *Node) addServer(p Plugin) *Server {
	s := &Server{
		Name:   p.Name,
		Socket: filepath.Join(n.Dir, p.Name+".socket"),
		Flags:  append([]string{"-kong-prefix", n.Dir}, p.Flags...),
		node:   n,
		Path:   p.Path,
		log:    filepath.Join(n.Dir, p.Name+".log"),
	}
	if addr := n.stack.RedisAddr; addr != "" {
		s.Env = []string{"RATE_LIMITING_REDIS_URL=redis://" + addr}
	}
	s.Env = append(s.Env, n.stack.opts.ServerEnv...)
	n.servers = append(n.servers, s)
	return s
}

// addOwnServer adds one of this project's servers. If path is empty, it builds the binary.
func (n *Node) addOwnServer(name, path string) (_ *Server, err error) {
	if path == "" {
		path, err = n.stack.installBinary(name)
		if err != nil {
			return nil, err
		}
	}
	metrics := freeAddr()
	flags := slices.Concat([]string{"-socket-mode", "0666", "-metrics-listen", metrics}, n.stack.opts.ServerFlags)
	s := n.addServer(Plugin{Name: name, Path: path, Flags: flags})
	s.MetricsAddr = metrics
	return s, nil
}

// Start starts the server, unless it is running, and waits until it listens.
func (s *Server) Start() (err error) {
	if s.Path == "" || s.node.stack.opts.StartCmd || s.launched() {
		return errNotOurs
	}
	if s.proc.running() {
		return nil
	}
	s.proc, err = spawn(s.log, s.Env, s.Path, s.Flags...)
	if err != nil {
		return err
	}
	return s.proc.await(s.listening)
}

func (s *Server) listening() error {
	if err := dial("unix", s.Socket); err != nil || s.MetricsAddr == "" {
		return err
	}
	return dial("tcp", s.MetricsAddr)
}

func dial(network, addr string) error {
	conn, err := net.Dial(network, addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

// Stop sends SIGTERM and waits. It returns an error unless the server exits with status 0. If the bridge
// runs the server, it does not wait.
func (s *Server) Stop() error {
	if s.launched() {
		return s.signalLaunched(syscall.SIGTERM)
	}
	return s.StopOwn()
}

// StopOwn is Stop for the process that the harness has started, even if the bridge has since started another.
func (s *Server) StopOwn() error { return s.proc.stop() }

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	if s.launched() {
		_ = s.signalLaunched(syscall.SIGKILL) // it may not be running
		return
	}
	s.proc.kill()
}

// Freeze suspends the server with SIGSTOP: its socket stays open, but nothing answers.
func (s *Server) Freeze() error {
	if s.launched() {
		return s.signalLaunched(syscall.SIGSTOP)
	}
	return s.proc.freeze()
}

// Thaw lets a frozen server run again.
func (s *Server) Thaw() error { return s.proc.signal(syscall.SIGCONT) }

// Restart kills the server and starts it again. If that takes so long that Kong's workers give up on the
// server, it waits until they have found it again.
func (s *Server) Restart() error {
	s.Kill()
	if err := s.Start(); err != nil {
		return err
	}
	missed := func() bool {
		log := s.node.Log()
		return strings.Count(log, s.Socket+" is unavailable") > strings.Count(log, s.Socket+" is available again")
	}
	// A worker that has ended meanwhile never reports back.
	for deadline := time.Now().Add(2 * time.Second); missed() && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	return nil
}

// Replace starts a second server, and stops the first once the second has taken over the socket.
func (s *Server) Replace() error {
	old := s.proc
	socket, err := os.Stat(s.Socket)
	if err != nil {
		return err
	}
	s.proc, err = spawn(s.log, s.Env, s.Path, s.Flags...)
	if err == nil {
		err = s.proc.await(func() error {
			if now, err := os.Stat(s.Socket); err != nil || os.SameFile(now, socket) {
				return errors.New("the socket has not been taken over")
			}
			return nil
		})
	}
	if err := errors.Join(err, old.stop()); err != nil {
		return err
	}
	return s.proc.await(s.listening)
}

// PID returns the server's process id, or 0 if it is not running.
func (s *Server) PID() int {
	if s.launched() {
		return s.launchedPID()
	}
	if !s.proc.running() {
		return 0
	}
	return s.proc.cmd.Process.Pid
}

// Log returns all that the server has printed, over all its starts.
func (s *Server) Log() string { return readLog(s.log) }
