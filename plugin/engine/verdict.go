package engine

import (
	"strconv"
	"time"
)

// A Verdict says what to do with a request. The zero value lets it go on.
type Verdict struct {
	// Wait, if positive, is how long to hold the request before calling [Request.Resume]. The wait is
	// over sooner if Ready is closed. The other fields do not count until then.
	Wait  time.Duration
	Ready <-chan struct{}

	// Status, unless it is 0, answers the request in the upstream's place. Kong puts a Message into its
	// own error template. Without one, it sends Body as it is.
	Status      int
	Message     string
	Body        string
	ContentType string // empty to let Kong choose by the request's Accept

	Headers  Fields   // for the response
	Upstream Fields   // request headers to set
	Withhold []string // request headers that the upstream must not get, however their - and _ are mixed
	Audit    Record

	// Only the bridge carries out these two.
	Splice    Splice
	HideUsage bool // drop the event of an OpenAI stream that has usage and no choices

	// Ticket, unless it is empty, is for [Engine.Finish] when it is Due.
	Ticket string
	Due    Due
}

// A Splice changes the body that the upstream gets: Text takes the place of Remove bytes at the offset At.
// With no Text, the body stays as it is.
type Splice struct {
	At, Remove int
	Text       string
}

// Due says when a ticket comes back. If the reply does not get that far, it comes back when the request ends.
type Due string

// The times at which a ticket can be due. The go-pdk front end knows only the first.
const (
	DueAtEnd     Due = ""     // when the request has ended
	DueAtHead    Due = "head" // as soon as the reply's status and headers are known
	DueAfterBody Due = "body" // when the request has ended, with the facts about the reply's body
)

// Reset makes v the zero verdict, and keeps its memory.
func (v *Verdict) Reset() {
	*v = Verdict{
		Headers:  v.Headers[:0],
		Upstream: v.Upstream[:0],
		Withhold: v.Withhold[:0],
		Audit:    Record{Fields: v.Audit.Fields[:0]},
	}
}

// A Field is a header or part of an audit record. Its value is Text or, if that is empty, Number.
type Field struct {
	Name   string
	Text   string
	Number int64
}

// AppendValue appends the field's value as text.
func (f Field) AppendValue(b []byte) []byte {
	if f.Text == "" {
		return strconv.AppendInt(b, f.Number, 10)
	}
	return append(b, f.Text...)
}

// Fields have no name twice.
type Fields []Field

// Text adds a field, unless value is empty.
func (fs *Fields) Text(name, value string) {
	if value != "" {
		*fs = append(*fs, Field{Name: name, Text: value})
	}
}

// Number adds a field.
func (fs *Fields) Number(name string, value int64) {
	*fs = append(*fs, Field{Name: name, Number: value})
}
