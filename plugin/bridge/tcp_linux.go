package bridge

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"sync"
	"syscall"
)

// This file asks Linux about one socket, as ss does. The manual page sock_diag(7) describes the messages.

const (
	sockDiagByFamily = 20

	stateEstablished = 1
	stateListen      = 10
)

// A diagRequest is a struct nlmsghdr and a struct inet_diag_req_v2.
type diagRequest struct {
	Header                         syscall.NlMsghdr
	Family, Protocol, Extension, _ uint8
	States                         uint32
	LocalPort, RemotePort          [2]byte
	LocalAddr, RemoteAddr          [16]byte
	Interface                      uint32
	Cookie                         uint64
}

func newDiagRequest(local, remote netip.AddrPort) *diagRequest {
	r := &diagRequest{Family: syscall.AF_INET6, Protocol: syscall.IPPROTO_TCP, States: ^uint32(0), Cookie: ^uint64(0)}
	r.Header = syscall.NlMsghdr{Len: uint32(binary.Size(r)), Type: sockDiagByFamily, Flags: syscall.NLM_F_REQUEST}
	if local.Addr().Is4() {
		r.Family = syscall.AF_INET
	}
	binary.BigEndian.PutUint16(r.LocalPort[:], local.Port())
	binary.BigEndian.PutUint16(r.RemotePort[:], remote.Port())
	copy(r.LocalAddr[:], local.Addr().AsSlice())
	copy(r.RemoteAddr[:], remote.Addr().AsSlice())
	return r
}

var (
	diagLock   sync.Mutex // one question at a time, so that the answer is to that question
	diagSocket = sync.OnceValues(func() (int, error) {
		return syscall.Socket(syscall.AF_NETLINK, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, syscall.NETLINK_INET_DIAG)
	})
)

// askKernel returns the answer to a request. It is there as soon as the request has been sent.
func askKernel(request *diagRequest) ([]byte, error) {
	question, _ := binary.Append(nil, binary.NativeEndian, request) // all its fields have a fixed size
	socket, err := diagSocket()
	if err != nil {
		return nil, err
	}
	diagLock.Lock()
	defer diagLock.Unlock()
	_, err = syscall.Write(socket, question)
	if err != nil {
		return nil, err
	}
	answer := make([]byte, 64) // the rest of the datagram is of no interest
	n, _, err := syscall.Recvfrom(socket, answer, syscall.MSG_DONTWAIT)
	return answer[:max(n, 0)], err
}

// stateOfTCP returns the state of a connection that this host has accepted.
func stateOfTCP(local, remote netip.AddrPort) (tcpState, error) {
	answer, err := askKernel(newDiagRequest(local, remote))
	if err != nil {
		return tcpUnknown, err
	}
	var header syscall.NlMsghdr
	size, err := binary.Decode(answer, binary.NativeEndian, &header)
	body := answer[size:]
	if err != nil || len(body) < 4 {
		return tcpUnknown, errors.New("the kernel's answer is cut short")
	}

	if header.Type == syscall.NLMSG_ERROR {
		errno := syscall.Errno(-int32(binary.NativeEndian.Uint32(body)))
		if errno == syscall.ENOENT {
			return tcpUnknown, nil
		}
		return tcpUnknown, errno
	}
	switch state := body[1]; state { // of a struct inet_diag_msg
	case stateEstablished:
		return tcpOpen, nil
	case stateListen: // the kernel found only a listener on that port
		return tcpUnknown, nil
	}
	return tcpClosed, nil
}
