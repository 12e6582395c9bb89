package harness

import "syscall"

// contain makes a process the first of a new namespace of process ids.
func contain(attr *syscall.SysProcAttr) { attr.Cloneflags = syscall.CLONE_NEWPID }
