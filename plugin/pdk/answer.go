package pdk

import (
	"slices"
	"strings"

	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
)

// Answer implements [engine.Exchange].
func (e *event) Answer(v *engine.Verdict) error {
	for _, name := range v.Withhold {
		e.withhold(name)
	}
	for _, h := range v.Upstream {
		e.set("kong.service.request.set_header", h.Name, message(nil).nested(valueString, h.AppendValue(nil)))
	}
	if v.Audit.Key != "" {
		e.set("kong.log.set_serialize_value", v.Audit.Key, message(nil).structValue(fieldsOf(v.Audit.Fields)))
	}
	headers := headersOf(v)
	switch {
	case v.Message != "":
		// kong.response.error is not offered to plugin servers, but Kong passes a delayed response to it.
		content := message(nil).entry("message", message(nil).text(valueString, v.Message))
		response := message(nil).
			entry("status_code", message(nil).numberValue(int64(v.Status))).
			entry("content", message(nil).structValue(content)).
			entry("headers", message(nil).structValue(headers))
		e.set("kong.nginx.set_ctx", "delayed_response", message(nil).structValue(response))
	case v.Status != 0:
		e.exit(v.Status, v.Body, headers)
	case len(headers) > 0:
		e.begin("kong.response.set_headers", nil)
		e.writeFrame(headers)
	}
	if v.Ticket == "" {
		return nil
	}
	e.set("kong.ctx.shared.set", e.frontEnd.ticketKey, message(nil).text(valueString, v.Ticket))
	return e.exchange() // unless Kong has the ticket, no log event will bring it back
}

// withhold keeps a header from the upstream. nginx reads - and _ in a name alike, but removes only
// the spelling that it is given.
func (e *event) withhold(name string) {
	spellings := []string{strings.ToLower(name)}
	for line := range strings.Lines(e.Get(facts.HeaderLines(name))) {
		spelling, _, _ := strings.Cut(line, ":")
		spellings = append(spellings, spelling)
	}
	slices.Sort(spellings)
	for _, spelling := range slices.Compact(spellings) {
		e.call("kong.service.request.clear_header", text(spelling), nil)
	}
}

// set queues a PDK call that takes a key and a value.
func (e *event) set(method, key string, value message) {
	e.begin(method, nil)
	e.writeFrame(message(nil).text(entryKey, key).nested(entryValue, value))
}

// exit answers the request in the upstream's place. Kong sends no reply to that, and drops the connection.
func (e *event) exit(status int, body string, headers message) {
	e.relay()
	e.writeFrame([]byte("kong.response.exit"))
	e.writeFrame(message(nil).varint(exitStatus, status).text(exitBody, body).nested(exitHeaders, headers))
	_ = e.exchange() // whatever became of the earlier calls, there is nothing more to do
	e.err = errExited
}

// headersOf returns the verdict's headers as a Struct.
func headersOf(v *engine.Verdict) message {
	headers := make(message, 0, 48*len(v.Headers))
	var digits, value [32]byte
	for _, h := range v.Headers {
		headers = headers.entry(h.Name, message(value[:0]).nested(valueString, h.AppendValue(digits[:0])))
	}
	if v.ContentType != "" {
		headers = headers.entry("Content-Type", message(value[:0]).text(valueString, v.ContentType))
	}
	return headers
}

// fieldsOf returns an audit record as a Struct.
func fieldsOf(fields engine.Fields) message {
	record := make(message, 0, 48*len(fields))
	var value [64]byte
	for _, f := range fields {
		if f.Text == "" {
			record = record.entry(f.Name, message(value[:0]).numberValue(f.Number))
		} else {
			record = record.entry(f.Name, message(value[:0]).text(valueString, f.Text))
		}
	}
	return record
}
