package sample

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/redistest"
)

// A Console is a running ratelimitctl serve.
type Console struct {
	Link  string // as serve has printed it
	URL   string
	Token string // if serve has made it up

	cmd *exec.Cmd
}

// Serve starts a console for a stack that runs config. env and flags are added to its own. The caller stops it.
func Serve(stack *harness.Stack, config string, env []string, flags ...string) (*Console, error) {
	binary, err := harness.Build("cmd/ratelimitctl")
	if err != nil {
		return nil, err
	}
	gateway := "--admin=" + stack.Nodes[0].AdminURL
	if stack.Gateway == harness.StandIn { // its Admin API lists no entities
		file := filepath.Join(stack.Dir, "console.yml")
		gateway = "--file=" + file
		if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
			return nil, err
		}
	}

	cmd := exec.Command(binary, append([]string{"serve", "--listen=127.0.0.1:0", gateway}, flags...)...)
	cmd.Env = append([]string{"RATE_LIMITING_REDIS_URL=redis://" + stack.RedisAddr}, env...)
	cmd.Stderr = os.Stderr
	redistest.DieWithParent(cmd)
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		return nil, fmt.Errorf("ratelimitctl serve printed no link: %w", errors.Join(err, cmd.Wait()))
	}
	c := &Console{Link: strings.TrimSpace(line[strings.LastIndex(line, " "):]), cmd: cmd}
	c.URL, c.Token, _ = strings.Cut(c.Link, "#token=")
	c.URL = strings.TrimSuffix(c.URL, "/")
	return c, nil
}

// PID returns the id of the console's process.
func (c *Console) PID() int { return c.cmd.Process.Pid }

// Stop ends the console with a signal, and waits for it. It does nothing the second time.
func (c *Console) Stop(signal syscall.Signal) {
	if c.cmd.Process.Signal(signal) == nil {
		_ = c.cmd.Wait() // the signal is its error
	}
}
