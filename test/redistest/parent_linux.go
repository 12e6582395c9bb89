package redistest

import (
	"os/exec"
	"syscall"
)

// DieWithParent makes cmd's process end when this one does, even after a panic or a timeout.
func DieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
