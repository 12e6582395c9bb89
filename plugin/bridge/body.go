package bridge

import (
	"errors"
	"fmt"
	"strings"

	"rate-limiting-go/plugin/engine"
)

// An announcement is a "body" message, which stands before the call that the body belongs to.
type announcement struct {
	id      int64
	size    int
	content string
	file    string
}

// bodyOf returns the body that was announced for x. A short one has come with its announcement.
func (a announcement) bodyOf(x *call) *engine.Body {
	if len(a.content) == a.size {
		return &engine.Body{Size: a.size, Content: a.content}
	}
	return &engine.Body{Size: a.size, Load: func(wait engine.Wait) (string, error) {
		// Reading nginx's own file costs Kong's worker nothing. A server that runs as another user or in
		// another container cannot, and has Lua send the bytes.
		if a.file != "" {
			content, err := engine.ReadBodyFile(a.file, a.size)
			if err == nil {
				return content, nil
			}
		}
		return x.pull(a.size, wait)
	}}
}

// An upload is a body that Lua is sending in pieces.
type upload struct {
	size    int
	content strings.Builder
	ended   chan struct{}
}

var errCutShort = errors.New("the bridge could not read the whole body")

// pull has Lua send the call's body, and waits for it.
func (x *call) pull(size int, wait engine.Wait) (string, error) {
	u := &upload{size: size, ended: make(chan struct{})}
	u.content.Grow(size)
	x.setUpload(u)
	defer x.setUpload(nil)
	x.conn.signal(x.id, "pull")
	x.conn.outbox.flushSoon()

	err := wait.For(u.ended)
	if err != nil {
		return "", err
	}
	if u.content.Len() < size {
		return "", errCutShort
	}
	return u.content.String(), nil
}

func (x *call) setUpload(u *upload) {
	x.conn.mu.Lock()
	defer x.conn.mu.Unlock()
	x.upload = u
}

// receivePiece adds to a call's upload. An empty piece ends it early.
func (c *conn) receivePiece(id int64, piece string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	x := c.waiting[id]
	if x == nil || x.upload == nil { // the call has stopped waiting for it
		return nil
	}
	u := x.upload
	if u.content.Len()+len(piece) > u.size {
		return fmt.Errorf("%w: the body of call %d is longer than its %d bytes", errMalformed, id, u.size)
	}
	u.content.WriteString(piece)
	if piece == "" || u.content.Len() == u.size {
		x.upload = nil
		close(u.ended)
	}
	return nil
}
