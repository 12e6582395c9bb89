package engine

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"rate-limiting-go/plugin/facts"
)

// A Body is a request's or a reply's body, before it has had its turn to be read.
type Body struct {
	Size int

	// Load fetches the body once there is memory for it. It is nil if the body is in Content already.
	Load    func(Wait) (string, error)
	Content string
}

// ErrBusy is the error of a request's facts when its body has waited too long for its turn.
var ErrBusy = errors.New("too many bodies are waiting to be read")

const (
	// bodyWait is the longest that a request waits for its body's turn.
	bodyWait = 10 * time.Second

	// bodyMemory bounds the bodies that have been loaded. One namespace gets half of it.
	bodyMemory = 2 * facts.MaxBody

	// leastLoad is what a shorter body counts as. Loading hundreds ahead of the parsers would gain nothing.
	leastLoad = 512 << 10
)

// bodyReaders bound the memory and the CPU that bodies take.
type bodyReaders struct {
	memory  *fairQueue // in bytes
	parsers *fairQueue
	spare   *spareThread
}

// newBodyReaders has a parser for each of Go's threads. A namespace gets all but one, so that its flood
// leaves a thread for the requests without a body, and a parser for other namespaces.
func newBodyReaders() bodyReaders {
	threads := runtime.GOMAXPROCS(0)
	parsers := max(threads, 2)
	return bodyReaders{
		memory:  newFairQueue(bodyMemory, facts.MaxBody),
		parsers: newFairQueue(parsers, parsers-1),
		spare:   newSpareThread(threads, parsers, setThreads),
	}
}

// read calls parse with a body's content when its turn has come, and returns how long that call took.
func (r bodyReaders) read(who sender, body Body, wait Wait, parse func(content string)) (time.Duration, error) {
	r.spare.expect(body.Size)
	content := body.Content
	if body.Size > facts.MaxBody {
		content = facts.TooLong
	} else if body.Load != nil {
		memory, err := r.memory.take(who.namespace, who.client, max(body.Size, leastLoad), wait)
		if err != nil {
			return 0, err
		}
		defer memory.end()
		content, err = body.Load(wait)
		if err != nil {
			return 0, err
		}
	}

	parser, err := r.parsers.take(who.namespace, who.client, 1, wait)
	if err != nil {
		return 0, err
	}
	defer parser.end()
	parse(content)
	parsing := time.Since(parser.began)
	r.spare.account(parsing)
	return parsing, nil
}

// A sender is whose turn a body takes.
type sender struct{ namespace, client string }

// ReadBodyFile returns a body of the given size from the file to which nginx has written it.
func ReadBodyFile(path string, size int) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	if info.Size() != int64(size) {
		return "", fmt.Errorf("%s has %d bytes, and the body %d", path, info.Size(), size)
	}
	content := make([]byte, size)
	_, err = io.ReadFull(file, content)
	return unsafe.String(unsafe.SliceData(content), size), err // nothing else refers to the bytes
}

// withBody adds the body to a request's other facts.
type withBody struct {
	facts.Source
	content string
	err     error // why there is no content
	dropped bool
}

// Get implements [facts.Source].
func (s *withBody) Get(f facts.Fact) string {
	switch {
	case f != facts.Body:
		return s.Source.Get(f)
	case s.dropped:
		panic("engine: the body was read after Begin")
	}
	return s.content
}

// Err implements [facts.Source].
func (s *withBody) Err() error {
	if s.err != nil {
		return s.err
	}
	return s.Source.Err()
}

func (s *withBody) drop() {
	s.content = ""
	s.dropped = true
}

// A tarpit slows down clients that keep sending costly bodies only to be refused. Their bodies have to
// be read, since those may say who the client is. But a refusal that comes late keeps that client's
// connection from sending the next.
type tarpit struct {
	mu   sync.Mutex
	owed time.Time // when the parsing for past refusals will have been waited off
}

const (
	cheapBody    = time.Millisecond // a body that is parsed sooner is refused at once
	tarpitFactor = 10               // refusals are spaced by so many times what their bodies cost
	tarpitGrace  = time.Second      // what may be owed before any refusal is late
	longestStall = 5 * time.Second
)

// delay returns for how long to hold back a refusal whose body took so long to parse.
func (t *tarpit) delay(cost time.Duration) time.Duration {
	if cost < cheapBody {
		return 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	owedBefore := max(time.Until(t.owed), 0)
	t.owed = time.Now().Add(min(owedBefore+tarpitFactor*cost, tarpitGrace+longestStall))
	return max(owedBefore-tarpitGrace, 0)
}
