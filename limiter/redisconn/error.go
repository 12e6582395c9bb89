package redisconn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/redis/go-redis/v9"
)

// A Cause is the kind of a failure, fit for a metric's label.
type Cause string

// The causes.
const (
	CauseConnection Cause = "connection" // refused, reset or closed, or the name did not resolve
	CauseTimeout    Cause = "timeout"
	CauseTLS        Cause = "tls"
	CauseAuth       Cause = "auth" // a wrong password, or an ACL that forbids the call
	CauseOOM        Cause = "oom"
	CauseLoading    Cause = "loading"
	CauseReadOnly   Cause = "readonly"   // a replica, or a primary with too few of its own
	CauseCluster    Cause = "cluster"    // the Cluster is down, or was addressed as a single server
	CauseResharding Cause = "resharding" // the call's keys are on the move
	CauseWrongType  Cause = "wrongtype"  // another program uses the call's key
	CauseBacklog    Cause = "backlog"    // too many calls are waiting
	CauseOther      Cause = "other"

	causeNoScript Cause = "noscript"
)

// isOutage reports whether other calls to the same server would fail as well.
func (c Cause) isOutage() bool { return c != CauseResharding && c != CauseWrongType }

// mayBeRoutine reports whether the same call may well succeed at once: Redis has lost the script, or
// the connection has been closed while idle, or leads to a server that is no longer the primary.
func (c Cause) mayBeRoutine() bool {
	return c == causeNoScript || c == CauseConnection || c == CauseReadOnly
}

// An Error is a failed call.
type Error struct {
	Cause Cause
	Err   error
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %v", e.Cause, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

var (
	errTimeout = &Error{CauseTimeout, errors.New("no reply in time")}
	errBacklog = &Error{CauseBacklog, errors.New("too many calls are waiting for Redis")}
	errNoSlots = errors.New("the Cluster has no slots assigned")
)

// Classify returns the cause of an error from [Client.Redis], or nil for nil.
func (c *Client) Classify(err error) *Error { return classify(err, c.cluster != nil) }

func classify(err error, cluster bool) *Error {
	if err == nil {
		return nil
	}
	_, moved := redis.IsMovedError(err)
	_, asked := redis.IsAskError(err)
	_, answered := errors.AsType[redis.Error](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	netErr, _ := errors.AsType[net.Error](err)

	cause := CauseOther
	switch {
	case redis.HasErrorPrefix(err, "NOSCRIPT"):
		cause = causeNoScript
	case redis.IsAuthError(err), redis.IsPermissionError(err), forbiddenInScript(err):
		cause = CauseAuth
	case redis.IsOOMError(err):
		cause = CauseOOM
	case redis.IsLoadingError(err):
		cause = CauseLoading
	case redis.IsReadOnlyError(err), redis.IsMasterDownError(err), redis.IsNoReplicasError(err):
		cause = CauseReadOnly
	case !cluster && (moved || asked || redis.HasErrorPrefix(err, "CROSSSLOT") || redis.HasErrorPrefix(err, "SELECT is not allowed in cluster")):
		cause, err = CauseCluster, fmt.Errorf("this server is part of a Cluster, so list it under redis.cluster_nodes: %w", err)
	case redis.IsClusterDownError(err), errors.Is(err, errNoSlots):
		cause = CauseCluster
	case moved, asked, redis.IsTryAgainError(err):
		cause = CauseResharding
	case redis.HasErrorPrefix(err, "WRONGTYPE"):
		cause = CauseWrongType
	case untrusted, notTLS:
		cause = CauseTLS
	case errors.Is(err, context.DeadlineExceeded), netErr != nil && netErr.Timeout():
		cause = CauseTimeout
	case !answered:
		cause = CauseConnection
	}
	return &Error{cause, err}
}

// forbiddenInScript recognises an ACL's refusal of a command that a script runs, in the words of
// Redis 7.0 and earlier, and of later ones.
func forbiddenInScript(err error) bool {
	text := err.Error()
	return strings.Contains(text, "The user executing the script can't") || strings.Contains(text, "ACL failure in script")
}
