package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"rate-limiting-go/plugin/launcher"
)

// launched reports whether the bridge runs the server.
func (s *Server) launched() bool {
	return s.node.Launched && (s.Name == limiterName || s.Name == backpressureName)
}

// LaunchDir returns the server's directory when the bridge runs it.
func (s *Server) LaunchDir() launcher.Dir { return launcher.DirOf(s.node.Dir, s.Name) }

// LaunchSettings returns the variables from which the bridge learns how to run the server.
func (s *Server) LaunchSettings() []string {
	variable := "RATE_LIMITING_FLAGS"
	if s.Name == backpressureName {
		variable = "RATE_LIMITING_BACKPRESSURE_FLAGS"
	}
	return append(slices.Clone(s.Env), variable+"="+strings.Join(s.Flags, " "))
}

// launchedPID returns the process id of the server that has the socket, or 0 if that one has ended.
func (s *Server) launchedPID() int {
	pid, _ := s.LaunchDir().PID() // 0 until a server has listened
	if !slices.Contains(s.LaunchedPIDs(), pid) {
		return 0
	}
	return pid
}

// LaunchedPIDs returns the ids of all processes that work in the server's directory: servers, old or new, and
// the commands that start and flush them.
func (s *Server) LaunchedPIDs() (pids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline") // the pattern is well formed
	for _, file := range files {
		command, _ := os.ReadFile(file) // empty if the process has ended
		args := strings.Split(string(command), "\x00")
		if len(args) > 2 && args[2] == string(s.LaunchDir()) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file))) // the pattern matched digits
			pids = append(pids, pid)
		}
	}
	return pids
}

func (s *Server) signalLaunched(signal syscall.Signal) error {
	pid := s.launchedPID()
	if pid == 0 {
		return errNotOurs
	}
	return syscall.Kill(pid, signal)
}

// AwaitLaunch waits until the bridge has started the server, and its metrics can be read.
func (s *Server) AwaitLaunch() error {
	return s.node.proc.await(func() error {
		_, err := s.LaunchDir().Status()
		if err != nil {
			return err
		}
		return dial("tcp", s.MetricsAddr)
	})
}

// AwaitSuccessor waits until the process old has ended, and another server has taken its place.
func (s *Server) AwaitSuccessor(old int) error {
	err := s.node.proc.await(func() error {
		pids := s.LaunchedPIDs()
		if len(pids) != 1 || pids[0] == old || pids[0] != s.PID() {
			return fmt.Errorf("the processes %v are at work, where one successor of %d should be", pids, old)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.AwaitLaunch()
}
