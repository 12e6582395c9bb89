//go:build !linux

package bridge

import (
	"errors"
	"net/netip"
)

// stateOfTCP needs Linux.
func stateOfTCP(_, _ netip.AddrPort) (tcpState, error) { return tcpUnknown, errors.ErrUnsupported }
