package engine

import (
	"errors"
	"time"
)

// The reasons for which a [Wait] ends in vain.
var (
	ErrGone    = errors.New("the request is gone")
	ErrClosing = errors.New("the server is shutting down")

	errTimeUp = errors.New("the time is up")
)

// A Wait says for how long something is worth waiting for. The zero value waits for ever.
type Wait struct {
	Gone    <-chan struct{} // is closed when nobody wants the result any more
	Closing <-chan struct{} // is closed when the server can wait no longer
	Until   time.Time
}

// For returns nil once ready is closed, or else the reason to give up.
func (w Wait) For(ready <-chan struct{}) error {
	var timeUp <-chan time.Time
	if !w.Until.IsZero() {
		timeUp = time.After(time.Until(w.Until))
	}
	select {
	case <-ready:
		return nil
	case <-w.Gone:
		return ErrGone
	case <-w.Closing:
		return ErrClosing
	case <-timeUp:
		return errTimeUp
	}
}
