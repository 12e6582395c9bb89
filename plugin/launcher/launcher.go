// Package launcher is how the bridge runs a plugin server. Its Lua half is
// kong/lua/kong/plugins/rate-limiting-go/launcher.lua, which runs the server's own binary with a command:
//
//	prepare  in Kong's master, as the plugin loads: make the server's directory ([Prepare])
//	launch   in a worker, at its start and whenever it misses the server: see that one runs ([Launch])
//	serve    by launch: be that server, apart from any worker, until Kong has gone ([Attach])
//	flush    in a worker, as it exits: wait until Redis has the server's counts ([Flush])
//
// A server gets the CPUs of Kong's master, and none of the launching worker's descriptors. It keeps that
// worker's user, limits and priority: the workers wait for it, so it must not rank below them.
//
// Launch and flush print lines for Kong's error log, each beginning with its level.
package launcher

import (
	"fmt"
	"io"
	"path/filepath"

	"rate-limiting-go/plugin/bridge"
)

// A Dir is the directory of one server. Only the user of Kong's workers may enter it.
type Dir string

// DirOf returns the directory of the named plugin's server, in Kong's prefix. Each version of the bridge's
// protocol has its own. So after a reload that changes the protocol, the old workers keep the old server,
// which ends with the last of them.
func DirOf(prefix, plugin string) Dir {
	return Dir(filepath.Join(prefix, fmt.Sprintf("%s.%d", plugin, bridge.Protocol)))
}

// Socket returns the path on which the server answers the bridge.
func (d Dir) Socket() string { return d.file("socket") }

// ControlSocket returns the path on which the server answers HTTP: its metrics, its status and flushes.
func (d Dir) ControlSocket() string { return d.file("ctl") }

// lifeline is a named pipe to which nothing is ever written. Kong's master holds it open and each worker
// inherits it, so its reader sees the end of the file when the last of them has gone, however they went.
func (d Dir) lifeline() string { return d.file("lifeline") }

// pidFile names the server that listens, for when that server is too frozen to say so itself.
func (d Dir) pidFile() string { return d.file("pid") }

// stderr takes what a server cannot say through the bridge: why it did not start, and how it crashed.
func (d Dir) stderr() string { return d.file("stderr") }

// previousStderr keeps what was last taken from stderr.
func (d Dir) previousStderr() string { return d.file("stderr.previous") }

func (d Dir) file(name string) string { return filepath.Join(string(d), name) }

// A kongLog prints lines that launcher.lua copies to Kong's error log.
type kongLog struct{ out io.Writer }

func (l kongLog) noticef(format string, args ...any) {
	fmt.Fprintf(l.out, "notice "+format+"\n", args...)
}

func (l kongLog) warnf(format string, args ...any) {
	fmt.Fprintf(l.out, "warn "+format+"\n", args...)
}
