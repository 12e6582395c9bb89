package server

import (
	"cmp"
	"io"
	"net"
	"syscall"
	"unsafe"
)

// quickIO reads and writes a socket without telling Go's scheduler of each system call, which is safe
// because none can block. The server falls idle between Kong's messages, and an ordinary call then
// wakes the scheduler's monitor thread. That takes a fifth of the server's CPU, on cores that Kong needs.
func quickIO(socket *net.UnixConn) io.ReadWriter {
	raw, _ := socket.SyscallConn() // it fails only for a nil socket
	return rawSocket{raw}
}

type rawSocket struct{ conn syscall.RawConn }

func (s rawSocket) Read(p []byte) (int, error) {
	n, err := transfer(s.conn.Read, syscall.SYS_READ, p)
	if n == 0 && len(p) > 0 {
		return 0, cmp.Or(err, io.EOF)
	}
	return n, err
}

func (s rawSocket) Write(p []byte) (written int, err error) {
	for n := 0; written < len(p) && err == nil; written += n {
		n, err = transfer(s.conn.Write, syscall.SYS_WRITE, p[written:])
	}
	return written, err
}

// transfer makes one read or write, as soon as the socket is ready for it.
func transfer(whenReady func(func(fd uintptr) bool) error, call uintptr, p []byte) (int, error) {
	var n uintptr
	var errno syscall.Errno
	err := whenReady(func(fd uintptr) bool {
		n, _, errno = syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
		return errno != syscall.EAGAIN
	})
	if err == nil && errno != 0 {
		err = errno
	}
	if err != nil {
		return 0, err
	}
	return int(n), nil
}
