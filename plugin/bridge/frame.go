package bridge

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"
)

const (
	lengthSize = 8

	// maxFrame is far more than Lua puts in one frame.
	maxFrame = 16 << 20

	// readSize is enough for the frames of a busy worker. Larger ones are copied.
	readSize = 64 << 10
)

type frameReader struct {
	in    *bufio.Reader
	large []byte // is reused, because a long body comes in many large frames
}

// next returns the next frame's messages, which are valid until the next read.
func (r *frameReader) next() ([]byte, error) {
	in := r.in
	digits, err := in.Peek(lengthSize)
	if err != nil {
		return nil, err
	}
	var length [lengthSize / 2]byte
	_, err = hex.Decode(length[:], digits)
	size := int(binary.BigEndian.Uint32(length[:]))
	if err != nil || size > maxFrame {
		return nil, fmt.Errorf("%w: %q is no length of up to %d bytes", errMalformed, digits, maxFrame)
	}
	_, _ = in.Discard(lengthSize) // they are buffered
	if size > in.Size() {
		r.large = slices.Grow(r.large[:0], size)[:size]
		_, err := io.ReadFull(in, r.large)
		return r.large, err
	}
	frame, err := in.Peek(size)
	_, _ = in.Discard(len(frame))
	return frame, err
}

// An outbox gathers the messages of many goroutines into frames.
type outbox struct {
	mu      sync.Mutex
	pending encoder // room for the length, and then the messages
	due     chan struct{}

	writing sync.Mutex
	out     io.Writer
	spare   encoder
}

func newOutbox(out io.Writer) *outbox {
	return &outbox{
		out:     out,
		pending: make(encoder, lengthSize),
		spare:   make(encoder, lengthSize),
		due:     make(chan struct{}, 1),
	}
}

// add queues the message that write appends.
func (o *outbox) add(write func(encoder) encoder) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending = write(o.pending)
}

// flushSoon has the connection's writer flush.
func (o *outbox) flushSoon() {
	select {
	case o.due <- struct{}{}:
	default:
	}
}

// flushTogether is flush after the goroutines that are ready have run. One reply from Redis wakes many
// requests, and their verdicts then share a frame.
func (o *outbox) flushTogether() {
	runtime.Gosched()
	o.flush(false)
}

// flush writes what is queued as one frame. It ignores a failed write, because the next read fails too.
func (o *outbox) flush(evenIfEmpty bool) {
	o.writing.Lock()
	defer o.writing.Unlock()
	o.mu.Lock()
	frame := o.pending
	o.pending = o.spare[:lengthSize]
	o.mu.Unlock()

	o.spare = frame
	if len(frame) > lengthSize || evenIfEmpty {
		var length [lengthSize / 2]byte
		binary.BigEndian.PutUint32(length[:], uint32(len(frame)-lengthSize))
		hex.Encode(frame, length[:])
		_, _ = o.out.Write(frame)
	}
}
