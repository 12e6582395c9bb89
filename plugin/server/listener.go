package server

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// A listener is a socket that another server may take over.
type listener struct {
	*net.UnixListener
	path string
	file os.FileInfo
}

// listen takes over path in one step, and leaves it behind when closed. During a reload Kong runs
// two servers for a while: connections must never find the path missing, and the old server must not
// remove the new one's socket.
func listen(path string, mode os.FileMode) (*listener, error) {
	const maxPath = 103 // sun_path on macOS and the BSDs; Linux allows four more
	if len(path) > maxPath {
		return nil, fmt.Errorf("the socket path %s is longer than %d bytes", path, maxPath)
	}
	err := os.MkdirAll(filepath.Dir(path), 0o755)
	if err != nil {
		return nil, err
	}
	temporary := filepath.Join(filepath.Dir(path), fmt.Sprintf(".%08x", rand.Uint32()))
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Name: temporary})
	if err != nil {
		return nil, err
	}
	file, err := os.Stat(temporary)
	if err == nil {
		err = os.Chmod(temporary, mode)
	}
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	return &listener{UnixListener: socket, path: path, file: file}, nil
}

// superseded reports whether another server has taken over the path.
func (l *listener) superseded() bool {
	file, err := os.Stat(l.path)
	return err == nil && !os.SameFile(file, l.file)
}

// stop refuses new connections, and gives Accept a moment for those that Kong has already made.
// Closing the listener would break them.
func (l *listener) stop() {
	raw, _ := l.SyscallConn() // it fails only for a nil listener
	_ = raw.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RD) })
	_ = l.SetDeadline(time.Now().Add(acceptTime))
}
