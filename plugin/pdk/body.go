package pdk

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
)

// The fields of a RawBodyResult, which has one of them. Kong leaves a body in a file if it is larger than
// client_body_buffer_size.
const (
	bodyContent = 1
	bodyFile    = 2
)

var errNoBody = errors.New("Kong cannot read the request's body") //nolint:staticcheck // Kong is a name

// Body implements [engine.Exchange].
func (e *event) Body() *engine.Body { return e.body }

// fetchBody asks Kong for the request's body. The bytes stay in the socket or in Kong's file until the body's
// turn comes.
func (e *event) fetchBody() {
	e.lacksBody = false
	e.body = &engine.Body{}
	e.Prefetch([]facts.Fact{facts.ConsumerID, facts.IP}) // whose turn it is; no call can overtake the body
	e.writeFrame([]byte("kong.request.get_raw_body"))
	e.writeFrame(nil)
	e.wait()

	switch e.readBodyField() {
	case 0: // the body is empty
	case bodyContent:
		e.body = &engine.Body{Size: e.unread, Load: func(engine.Wait) (string, error) { return e.readRest() }}
	case bodyFile:
		path, _ := e.readRest() // after an error, Err reports that Kong has gone
		e.body = bodyInFile(path)
	default:
		e.unusable = errNoBody
	}
}

// readBodyField reads a RawBodyResult up to the content of its field, and returns that field's number.
func (e *event) readBodyField() protowire.Number {
	if e.err != nil {
		return 0
	}
	size, err := e.readSize()
	if err != nil || size == 0 {
		return 0
	}
	start, _ := e.in.Peek(min(size, 1+binary.MaxVarintLen32)) // the next read meets the same error
	field, _, tagSize := protowire.ConsumeTag(start)
	_, lengthSize := protowire.ConsumeVarint(start[max(tagSize, 0):])
	e.unread = size
	if tagSize < 0 || lengthSize < 0 {
		return -1
	}
	skipped, _ := e.in.Discard(tagSize + lengthSize) // they are buffered
	e.unread -= skipped
	return field
}

// readRest returns the rest of the frame that is being read.
func (e *event) readRest() (string, error) {
	var rest strings.Builder
	rest.Grow(e.unread)
	_, e.err = io.CopyN(&rest, e.in, int64(e.unread))
	e.unread = 0
	if e.err != nil {
		return "", engine.ErrGone
	}
	return rest.String(), nil
}

// bodyInFile returns the body in a file of Kong's. One that this server cannot open counts as too long.
func bodyInFile(path string) *engine.Body {
	info, err := os.Stat(path)
	if err != nil {
		return &engine.Body{Content: facts.TooLong}
	}
	size := int(info.Size())
	return &engine.Body{Size: size, Load: func(engine.Wait) (string, error) {
		content, err := engine.ReadBodyFile(path, size)
		if err != nil {
			content = facts.TooLong
		}
		return content, nil
	}}
}
