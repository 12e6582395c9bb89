package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// patience bounds every wait. It is generous because tests share their machine.
const patience = 90 * time.Second

// atExit starts a shell that runs script when release is called or this program ends, however it
// ends: either closes the pipe that the shell is reading. The shell leads a new process group.
func atExit(script string, args ...string) (group int, release func() error, err error) {
	cmd := exec.Command("sh", append([]string{"-c", "trap '' HUP INT TERM; read _; " + script, "sh"}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return 0, nil, err
	}
	if err := cmd.Start(); err != nil {
		return 0, nil, err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }() // also keeps the pipe from the garbage collector
	return cmd.Process.Pid, func() error { pipe.Close(); return <-ended }, nil
}

// scratchDir makes a directory that Kong's workers can write to although they run as another user.
// It is in /tmp, not $TMPDIR, because a socket's path must fit in about 100 bytes.
func scratchDir() (dir string, remove func() error, err error) {
	dir, err = os.MkdirTemp("/tmp", "rl")
	if err != nil {
		return "", nil, err
	}
	_, remove, err = atExit(`rm -rf "$1" || { sleep 1; rm -rf "$1"; }`, dir)
	return dir, remove, errors.Join(err, os.Chmod(dir, os.ModeSticky|0o777))
}

// OrdinaryUser returns a user other than root: nobody if this program is root, and otherwise nil for its own.
func OrdinaryUser() *syscall.Credential {
	if os.Getuid() != 0 {
		return nil
	}
	const nobody = 65534
	return &syscall.Credential{Uid: nobody, Gid: nobody}
}

// A process is a program together with all that it starts.
type process struct {
	cmd   *exec.Cmd
	group int
	log   string
	ended chan struct{}
	err   error // how it ended
}

// spawn starts a program that appends its output to the file log. Of this program's environment it
// gets all but the settings of Kong and the plugin, which could point it away from the stack.
func spawn(log string, env []string, path string, args ...string) (*process, error) {
	return spawnAs(nil, log, env, path, args...)
}

// spawnAs is spawn for a program that runs as another user.
func spawnAs(user *syscall.Credential, log string, env []string, path string, args ...string) (*process, error) {
	out, err := os.OpenFile(log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	group, release, err := atExit("kill -KILL 0")
	if err != nil {
		return nil, err
	}
	p := &process{cmd: exec.Command(path, args...), group: group, log: log, ended: make(chan struct{})}
	p.cmd.Dir = filepath.Dir(log)
	p.cmd.Env = environ(env)
	p.cmd.Stdout = out
	p.cmd.Stderr = out
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group, Credential: user}
	if err := p.cmd.Start(); err != nil {
		_ = release() // the shell kills itself too, which is no error
		return nil, err
	}
	go func() {
		p.err = p.cmd.Wait()
		_ = release()
		close(p.ended)
	}()
	return p, nil
}

func environ(extra []string) []string {
	env := []string{"GORACE=atexit_sleep_ms=0"}
	for _, v := range os.Environ() {
		if !strings.HasPrefix(v, "KONG_") && !strings.HasPrefix(v, "RATE_LIMITING_") {
			env = append(env, v)
		}
	}
	return append(env, extra...)
}

func (p *process) running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// kill ends the whole group at once, as a crash of the machine would.
func (p *process) kill() {
	if p.running() {
		_ = syscall.Kill(-p.group, syscall.SIGKILL) // it may have ended meanwhile
		<-p.ended
	}
}

func (p *process) signal(sig syscall.Signal) error {
	if !p.running() {
		return errNotOurs
	}
	return p.cmd.Process.Signal(sig)
}

// freeze sends SIGSTOP and waits until it has taken effect, which on a busy machine is not at once.
func (p *process) freeze() error {
	if err := p.signal(syscall.SIGSTOP); err != nil {
		return err
	}
	_, err := syscall.Wait4(p.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	return err
}

// stop sends SIGTERM and returns how the process ended. It kills one that takes too long.
func (p *process) stop() error {
	err := p.signal(syscall.SIGTERM)
	if err != nil {
		return err
	}
	return p.wait()
}

// wait returns how the process ended. It kills one that takes too long.
func (p *process) wait() error {
	select {
	case <-p.ended:
		return p.err
	case <-time.After(patience):
		p.kill()
		return fmt.Errorf("%s did not exit within %v", p.cmd.Path, patience)
	}
}

// await polls until check succeeds, and gives up early if p, which may be nil, ends.
func (p *process) await(check func() error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		err := check()
		switch {
		case err == nil:
			return nil
		case p != nil && !p.running():
			return fmt.Errorf("%s ended (%v):\n%s", p.cmd.Path, p.cmd.ProcessState, readLog(p.log))
		case time.Now().After(deadline):
			return fmt.Errorf("after %v: %w", patience, err)
		}
	}
}

// readLog returns a log's text, which is empty until its program has started.
func readLog(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}
