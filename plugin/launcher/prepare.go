package launcher

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// passedOn are the beginnings of the variables that a server gets from Kong's environment: its own, the
// Go runtime's, and those that locate certificates and time zones. Kong's own secrets are not among them.
var passedOn = []string{
	"RATE_LIMITING_", "GOMAXPROCS=", "GOMEMLIMIT=", "GOGC=", "GODEBUG=", "GORACE=", "SSL_CERT_", "TZ=", "ZONEINFO=",
}

// Prepare makes dir for a server that will run as user, the user of Kong's workers.
//
// nginx hides its environment from its workers. So Prepare prints the word "ready" and then the variables
// that the server needs, each ended by a zero byte, and the master keeps them in its memory.
func Prepare(dir Dir, user string, out io.Writer) error {
	if err := makeDir(dir, user); err != nil {
		return fmt.Errorf("cannot write to the directory %s: %w", dir, err)
	}
	records := []string{"ready"}
	for _, variable := range os.Environ() {
		if slices.ContainsFunc(passedOn, func(start string) bool { return strings.HasPrefix(variable, start) }) {
			records = append(records, variable)
		}
	}
	_, err := io.WriteString(out, strings.Join(records, "\x00")+"\x00")
	return err
}

// makeDir may run as root, in a directory that the workers can write to. It therefore follows no link.
func makeDir(dir Dir, user string) error {
	owner, err := workersID(user)
	if err != nil {
		return err
	}
	err = removeIfForeign(dir, owner)
	if err != nil {
		return err
	}
	err = os.Mkdir(string(dir), 0o700)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	err = claim(string(dir), fs.ModeDir, owner)
	if err != nil {
		return err
	}
	const writable = 0o3 // W_OK and X_OK
	err = syscall.Access(string(dir), writable)
	if err != nil {
		return err
	}
	err = syscall.Mkfifo(dir.lifeline(), 0o600)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return claim(dir.lifeline(), fs.ModeNamedPipe, owner)
}

// removeIfForeign removes a directory that was made for another user, whose files a new server could not use.
// A server that still runs in it has the old lifeline, and so ends with the old workers.
func removeIfForeign(dir Dir, owner int) error {
	file, err := os.Lstat(string(dir))
	if err != nil || !file.IsDir() || int(file.Sys().(*syscall.Stat_t).Uid) == owner {
		return nil // making the directory meets the same error
	}
	return os.RemoveAll(string(dir))
}

// claim gives path to owner, if it is the right kind of file.
func claim(path string, kind fs.FileMode, owner int) error {
	file, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if file.Mode().Type() != kind {
		return fmt.Errorf("another kind of file is in the way at %s", path)
	}
	const sameGroup = -1
	return os.Lchown(path, owner, sameGroup)
}

// workersID returns the user id of Kong's workers. nginx changes to user only if root has started it.
func workersID(user string) (int, error) {
	if os.Geteuid() != 0 {
		return os.Geteuid(), nil
	}
	// Package os/user reads only /etc/passwd in a static binary, and nginx also finds users in LDAP.
	id, err := exec.Command("/usr/bin/id", "-u", "--", user).Output()
	if err != nil {
		return 0, fmt.Errorf("looking up the user %s: %w", user, err)
	}
	return strconv.Atoi(strings.TrimSpace(string(id)))
}
