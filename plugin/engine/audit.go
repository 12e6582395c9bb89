package engine

import (
	"strings"
	"time"

	"rate-limiting-go/plugin/facts"
)

// An Outcome is what became of a request, as metrics and audit records name it.
type Outcome string

// The outcomes that both plugins have. Each adds its own.
const (
	Allowed     Outcome = "allowed"
	Delayed     Outcome = "delayed"     // allowed after being held
	DryRun      Outcome = "dry_run"     // it would have been refused
	Forbidden   Outcome = "forbidden"   // for its identity
	Unavailable Outcome = "unavailable" // Redis is, and the config is not fault-tolerant
	Abandoned   Outcome = "abandoned"   // by its client or by Kong, while it was held
	Failed      Outcome = "error"
)

// A Record is an audit record, which Kong's logging plugins deliver under Key. With no Key there is none.
type Record struct {
	Key    string
	Fields Fields
}

// Text adds a field, unless value is empty. Bytes that are not UTF-8 become U+FFFD, so that the log
// stays valid JSON.
func (r *Record) Text(name, value string) { r.Fields.Text(name, strings.ToValidUTF8(value, "\uFFFD")) }

// Number adds a field.
func (r *Record) Number(name string, value int64) { r.Fields.Number(name, value) }

// RefusalFacts are the facts that [Record.Begin] and [Verdict.Deny] read.
var RefusalFacts = []facts.Fact{
	facts.RequestID,
	facts.ConsumerID,
	facts.ConsumerUsername,
	facts.Method,
	facts.Path,
	facts.ContentType,
	facts.Accept,
}

// Begin starts the record with what happened, when, to whom and where.
func (r *Record) Begin(key string, request facts.Source, outcome, namespace string) {
	request.Prefetch(RefusalFacts)
	r.Key = key
	r.Text("time", time.Now().UTC().Format("2006-01-02T15:04:05.000Z"))
	r.Text("request_id", request.Get(facts.RequestID))
	r.Text("outcome", outcome)
	r.Text("namespace", namespace)
	r.Text("consumer", request.Get(facts.ConsumerUsername))
	r.Text("consumer_id", request.Get(facts.ConsumerID))
	r.Text("method", request.Get(facts.Method))
	r.Text("path", request.Get(facts.Path))
}
