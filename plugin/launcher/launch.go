package launcher

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// startTime is how long a new server may take to listen.
const startTime = 15 * time.Second

// Launch sees to it that a working server runs in dir: it starts one if there is none, and replaces one that
// is frozen. With upgrade, it also replaces one that runs another binary than this one. The new server takes
// over the socket before the old one is told to end, so that Kong always finds one of them.
//
// Launch prints nothing if there was nothing to do.
func Launch(dir Dir, upgrade bool, out io.Writer) error {
	log := kongLog{out}
	lock, err := lockDir(dir)
	if err != nil {
		return err
	}
	defer lock.Close()

	old, err := findServer(dir)
	if err != nil {
		return err
	}
	_, err = os.Stat(dir.Socket())
	if errors.Is(err, fs.ErrNotExist) {
		old = nil // no worker can reach it, and it ends by itself once another listens
	}
	working := old != nil && !old.frozen
	if working && !upgrade {
		return nil
	}
	binary, build, err := ownBuild()
	if err != nil {
		return err
	}
	if working && old.build == build {
		return nil
	}

	if old == nil {
		_ = os.Remove(dir.pidFile()) // in a restarted container, the new server may get the same id
	}
	for _, line := range EarlierErrors(dir) {
		log.warnf("%s", line)
	}
	_ = adoptMastersCPUs() // where the system forbids it, the server still works on the CPUs that it gets
	pid, err := start(dir, binary, build)
	if err != nil {
		return fmt.Errorf("the server did not start: %w", err)
	}
	switch {
	case old == nil:
		log.noticef("started the server (pid %d)", pid)
		return nil
	case old.frozen:
		log.warnf("the server (pid %d) was frozen; started another (pid %d)", old.process.Pid, pid)
	default:
		log.noticef("the binary has changed; a new server (pid %d) takes over from pid %d", pid, old.process.Pid)
	}
	old.retire()
	return nil
}

// lockDir waits until no other launch is at work in dir. Closing the file ends the lock.
func lockDir(dir Dir) (*os.File, error) {
	lock, err := os.Open(string(dir))
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// ownBuild returns the path and the SHA-256 of this program's binary.
func ownBuild() (path, build string, err error) {
	path, err = os.Executable()
	if err != nil {
		return "", "", err
	}
	binary, err := os.Open(path)
	if err != nil {
		return "", "", err
	}
	defer binary.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, binary)
	return path, hex.EncodeToString(sum.Sum(nil)), err
}

// start starts a server in a session of its own, and waits until it listens.
func start(dir Dir, binary, build string) (pid int, err error) {
	stderr, err := os.OpenFile(dir.stderr(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	defer stderr.Close()
	server := exec.Command(binary, "serve", string(dir), build)
	server.Stderr = stderr
	server.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	keepDescriptors()
	err = server.Start()
	if err != nil {
		return 0, err
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = server.Wait() // its ProcessState says the same
	}()

	tooLate := time.After(startTime)
	for {
		select {
		case <-ended:
			reasons := append(takeStderr(dir), server.ProcessState.String())
			return 0, errors.New(reasons[0])
		case <-tooLate:
			return 0, errors.Join(fmt.Errorf("it was not listening after %v", startTime), server.Process.Kill())
		case <-time.After(2 * time.Millisecond):
		}
		listening, _ := dir.PID() // the file is missing until a first server listens
		if listening == server.Process.Pid {
			return listening, nil
		}
	}
}

// keepDescriptors keeps the files that Kong's worker had open from the server, which outlives that worker.
func keepDescriptors() {
	open, _ := os.ReadDir("/proc/self/fd") // without /proc, they are merely held for longer
	for _, entry := range open {
		descriptor, _ := strconv.Atoi(entry.Name())
		if descriptor > syscall.Stderr {
			syscall.CloseOnExec(descriptor)
		}
	}
}
