package llm

import "bytes"

const (
	eventStreamType = "text/event-stream"
	dataField       = "data:"
)

// An eventStream picks the data out of server-sent events.
type eventStream struct {
	matched int  // how much of dataField the current line began with
	other   bool // the line is a comment or another field
	damaged bool // a part of the current event was lost
	afterCR bool // the last line ended with a CR, so an LF now ends no line
}

// skipEvent passes over everything up to the next event.
func (e *eventStream) skipEvent() { *e = eventStream{other: true, damaged: true} }

// scan gives the data in p to json, and restarts json between events.
func (e *eventStream) scan(p []byte, json *scanner) {
	for len(p) > 0 {
		// Searching for one byte at a time is several times as fast as bytes.IndexAny.
		piece, rest, endsInCR := bytes.Cut(p, []byte{'\r'})
		if e.afterCR {
			piece = bytes.TrimPrefix(piece, []byte{'\n'})
		}
		for more := true; more; {
			var line []byte
			line, piece, more = bytes.Cut(piece, []byte{'\n'})
			e.scanLine(line, json)
			if more || endsInCR {
				e.endLine(json)
			}
		}
		p, e.afterCR = rest, endsInCR
	}
}

func (e *eventStream) scanLine(p []byte, json *scanner) {
	for ; e.matched < len(dataField) && !e.other && len(p) > 0; p = p[1:] {
		e.other = p[0] != dataField[e.matched]
		e.matched++
	}
	if !e.other && !e.damaged {
		json.scan(p)
	}
}

func (e *eventStream) endLine(json *scanner) {
	if e.matched == 0 && !e.other {
		json.restart()
		e.damaged = false
	}
	e.matched, e.other = 0, false
}
