//go:build !linux

package harness

import "syscall"

// contain does nothing: only Linux has namespaces, and only Linux runs the bridge.
func contain(*syscall.SysProcAttr) {}
