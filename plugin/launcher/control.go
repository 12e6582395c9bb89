package launcher

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// frozenAfter is how long a server may take to give its status, which needs none of its locks.
	frozenAfter = 2 * time.Second

	// lastChance is how long a frozen server has to flush and end, before it is killed.
	lastChance = 2 * time.Second

	// FlushTime is the most that an exiting worker waits for a flush.
	FlushTime = 60 * time.Second
)

// A Status is what a running server says about itself.
type Status struct {
	PID   int    `json:"pid"`
	Build string `json:"build"` // the SHA-256 of its binary
}

// Client returns a client that sends every request to the server's control socket, whatever the URL's host.
func (d Dir) Client(timeout time.Duration) *http.Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", d.ControlSocket())
	}
	return &http.Client{Timeout: timeout, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
}

// Status asks the server for its status. The error is a timeout if the server is frozen.
func (d Dir) Status() (Status, error) {
	var status Status
	response, err := d.Client(frozenAfter).Get("http://server/status")
	if err != nil {
		return status, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&status)
	return status, err
}

// A runningServer is the one that holds a directory's sockets.
type runningServer struct {
	process *os.Process
	build   string
	frozen  bool
}

// findServer returns nil if no server runs in dir, or if the one that does is ending.
func findServer(dir Dir) (*runningServer, error) {
	status, err := dir.Status()
	silent := os.IsTimeout(err)
	if err != nil && !silent {
		return nil, nil
	}
	if silent {
		// The socket took the connection, so the process that wrote the file still lives.
		status.PID, err = dir.PID()
		if err != nil {
			return nil, err
		}
	}
	process, err := os.FindProcess(status.PID)
	return &runningServer{process: process, build: status.Build, frozen: silent}, err
}

// PID returns the process id of the server that last began to listen.
func (d Dir) PID() (int, error) {
	text, err := os.ReadFile(d.pidFile())
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}

// retire tells the server to flush and end. A signal fails only if the server has ended already.
func (s *runningServer) retire() {
	_ = s.process.Signal(syscall.SIGTERM)
	if !s.frozen {
		return
	}
	_ = s.process.Signal(syscall.SIGCONT) // one that was merely stopped still has its counts to deliver
	deadline := time.Now().Add(lastChance)
	for time.Now().Before(deadline) && s.process.Signal(syscall.Signal(0)) == nil {
		time.Sleep(10 * time.Millisecond)
	}
	_ = s.process.Kill()
}

// Flush returns once Redis has all that the server in dir has counted. A frozen server would not notice
// Kong's end, so Flush ends it.
func Flush(dir Dir, out io.Writer) error {
	server, err := findServer(dir)
	if server == nil || err != nil {
		return err
	}
	if server.frozen {
		kongLog{out}.warnf("the server (pid %d) is frozen; ending it", server.process.Pid)
		server.retire()
		return nil
	}
	response, err := dir.Client(FlushTime).Post("http://server/flush", "", nil)
	if errors.Is(err, io.EOF) {
		return nil // it has been told to stop, and flushes as it does
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusNoContent {
		reason, _ := io.ReadAll(response.Body)
		return fmt.Errorf("could not flush: %s", strings.TrimSpace(string(reason)))
	}
	return nil
}
