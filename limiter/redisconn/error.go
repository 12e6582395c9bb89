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
	CauseSlow       Cause = "slow" // replies come, but later than [Options.SlowAfter]
	CauseTLS        Cause = "tls"
	CauseAuth       Cause = "auth"   // a wrong password, or an ACL that forbids the call
	CauseConfig     Cause = "config" // an address or a credential is missing or malformed
	CauseOOM        Cause = "oom"
	CauseLoading    Cause = "loading"
	CauseReadOnly   Cause = "readonly"   // a replica, or a primary with too few of its own
	CauseCluster    Cause = "cluster"    // the Cluster is down, or was addressed as a single server
	CauseResharding Cause = "resharding" // the call's keys are on the move
	CauseWrongType  Cause = "wrongtype"  // another program uses the call's key
	CauseBacklog    Cause = "backlog"    // too many calls are waiting for a server that is not answering
	CauseBusy       Cause = "busy"       // the server answers, but the call's lane has more calls than it has time for
	CauseScript     Cause = "script"     // the script failed, as on a stored value that it cannot read
	CauseOther      Cause = "other"

	causeNoScript Cause = "noscript"
)

// mayBeRoutine reports whether the same call may well succeed at once: Redis has lost the script, or
// the connection has been closed while idle, or leads to a server that is no longer the primary.
func (c Cause) mayBeRoutine() bool {
	return c == causeNoScript || c == CauseConnection || c == CauseReadOnly
}

// A scope says which calls a failure affects.
type scope int

const (
	scopeServer  scope = iota // every call to the same server
	scopeCall                 // only this call, or those with the same script and keys
	scopeUnknown              // an error reply that could be either, until a probe tells
)

// An Error is a failed call.
type Error struct {
	Cause Cause
	Err   error
	scope scope
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %v", e.Cause, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// Outage reports whether the fault is the server's. If not, calls about other keys may still succeed.
func (e *Error) Outage() bool { return e.scope == scopeServer }

var (
	errTimeout  = &Error{Cause: CauseTimeout, Err: errors.New("no reply in time")}
	errBacklog  = &Error{Cause: CauseBacklog, Err: errors.New("too many calls are waiting for Redis"), scope: scopeCall}
	errBusy     = &Error{Cause: CauseBusy, Err: errors.New("calls come faster than Redis runs them"), scope: scopeCall}
	errClosed   = &Error{Cause: CauseConnection, Err: redis.ErrClosed}
	errDeparted = &Error{
		Cause: CauseResharding,
		Err:   errors.New("the key's server is no longer a primary"),
		scope: scopeCall,
	}
	errNoSlots = errors.New("the Cluster has no slots assigned")
)

func unusable(err error) *Error { return &Error{Cause: CauseConfig, Err: err} }

// changedNothing reports whether the script certainly wrote nothing in the try that failed. Redis
// tests for a lack of memory, and for being read-only, at a script's first write.
func (e *Error) changedNothing() bool {
	switch e.Cause {
	case causeNoScript, CauseConfig, CauseOOM, CauseLoading, CauseReadOnly, CauseCluster:
		return true
	case CauseResharding:
		return !keyLeftMidScript(e.Err)
	case CauseAuth:
		return !forbiddenInScript(e.Err)
	}
	op, ok := errors.AsType[*net.OpError](e.Err)
	return ok && op.Op == "dial"
}

// Classify returns the cause of an error from [Client.Redis], or nil for nil.
func (c *Client) Classify(err error) *Error { return classify(err, c.cluster != nil) }

func classify(err error, cluster bool) *Error {
	if err == nil {
		return nil
	}
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	if _, answered := errors.AsType[redis.Error](err); answered {
		return classifyReply(err, cluster)
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	op, _ := errors.AsType[*net.OpError](err)
	netErr, _ := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, errNoSlots):
		return &Error{Cause: CauseCluster, Err: err}
	case untrusted, notTLS, op != nil && op.Op == "remote error": // the last is the server's TLS alert
		return &Error{Cause: CauseTLS, Err: err}
	case errors.Is(err, context.DeadlineExceeded), netErr != nil && netErr.Timeout():
		return &Error{Cause: CauseTimeout, Err: err}
	}
	return &Error{Cause: CauseConnection, Err: err}
}

// classifyReply is classify for an error that Redis has sent.
func classifyReply(err error, cluster bool) *Error {
	as := func(cause Cause, s scope) *Error { return &Error{Cause: cause, Err: err, scope: s} }
	_, moved := redis.IsMovedError(err)
	_, asked := redis.IsAskError(err)
	switch {
	case redis.HasErrorPrefix(err, "NOSCRIPT"):
		return as(causeNoScript, scopeServer)
	case redis.IsAuthError(err):
		return as(CauseAuth, scopeServer)
	case forbidsKey(err):
		return as(CauseAuth, scopeCall)
	case redis.IsPermissionError(err), forbiddenInScript(err):
		return as(CauseAuth, scopeUnknown)
	case redis.IsOOMError(err):
		return as(CauseOOM, scopeServer)
	case redis.IsLoadingError(err):
		return as(CauseLoading, scopeServer)
	case redis.IsReadOnlyError(err), redis.IsMasterDownError(err), redis.IsNoReplicasError(err):
		return as(CauseReadOnly, scopeServer)
	case !cluster && redis.HasErrorPrefix(err, "CROSSSLOT"):
		return wrongTopology(adviceOnShards, err, scopeCall)
	case !cluster && redis.HasErrorPrefix(err, "SELECT is not allowed in cluster"):
		return wrongTopology(adviceOnShards, err, scopeServer)
	case !cluster && (moved || asked):
		return wrongTopology(adviceOnCluster, err, scopeServer)
	case redis.IsClusterDownError(err):
		return as(CauseCluster, scopeServer)
	case moved, asked, redis.IsTryAgainError(err), cluster && keyLeftMidScript(err):
		return as(CauseResharding, scopeCall)
	case redis.HasErrorPrefix(err, "WRONGTYPE"):
		return as(CauseWrongType, scopeCall)
	case strings.Contains(err.Error(), "user_script"):
		return as(CauseScript, scopeUnknown)
	}
	return as(CauseOther, scopeUnknown)
}

const (
	adviceOnCluster = "this server is part of a Cluster, so list it under redis.cluster_nodes"
	adviceOnShards  = "this Redis is sharded: set redis.connection_is_proxied if one address serves all shards, " +
		"or else list its nodes under redis.cluster_nodes"
)

func wrongTopology(advice string, err error, s scope) *Error {
	return &Error{Cause: CauseCluster, Err: fmt.Errorf("%s: %w", advice, err), scope: s}
}

// keyLeftMidScript recognises a script that emptied a key and then used it again while its slot was
// moving. Redis takes a key that does not exist for one that has moved.
func keyLeftMidScript(err error) bool {
	return strings.Contains(err.Error(), "attempted to access a non local key")
}

// forbidsKey recognises an ACL's refusal of a key, in the words of Redis 7.0 and earlier, and of
// later ones.
func forbidsKey(err error) bool {
	text := err.Error()
	return redis.IsPermissionError(err) &&
		(strings.Contains(text, "access one of the keys") || strings.Contains(text, "access a key"))
}

// forbiddenInScript recognises an ACL's refusal of a command that a script runs, in the words of
// Redis 7.0 and earlier, and of later ones.
func forbiddenInScript(err error) bool {
	text := err.Error()
	return strings.Contains(text, "The user executing the script can't") ||
		strings.Contains(text, "ACL failure in script")
}
