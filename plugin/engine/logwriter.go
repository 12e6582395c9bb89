package engine

import (
	"bytes"
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

// logBacklog is how many lines a LogWriter keeps while its destination takes none.
const logBacklog = 256

// A LogWriter passes log lines on in the background, so that a full pipe or a slow disk never holds up
// whoever logs. It drops the lines that it has no room for, and counts them.
type LogWriter struct {
	lines   chan []byte // nil asks the writer to stop
	stopped chan struct{}
	dropped atomic.Int64
}

// NewLogWriter returns a writer to out. The caller closes it.
func NewLogWriter(out io.Writer) *LogWriter {
	w := &LogWriter{lines: make(chan []byte, logBacklog), stopped: make(chan struct{})}
	go w.copyTo(out)
	return w
}

// Write takes one line. It never waits and never fails.
func (w *LogWriter) Write(line []byte) (int, error) {
	if len(line) == 0 {
		return 0, nil
	}
	select {
	case w.lines <- bytes.Clone(line):
	default:
		w.dropped.Add(1)
	}
	return len(line), nil
}

// Dropped returns how many lines have been dropped.
func (w *LogWriter) Dropped() int64 { return w.dropped.Load() }

// Close waits until the lines taken so far have been written, but no longer than d.
func (w *LogWriter) Close(d time.Duration) {
	timeout := time.After(d)
	select {
	case w.lines <- nil:
	case <-timeout:
		return
	}
	select {
	case <-w.stopped:
	case <-timeout:
	}
}

// copyTo writes the lines, and says how many are missing once it has caught up. It ignores errors, as
// there is nowhere to report them.
func (w *LogWriter) copyTo(out io.Writer) {
	defer close(w.stopped)
	var reported int64
	for line := <-w.lines; line != nil; line = <-w.lines {
		_, _ = out.Write(line)
		dropped := w.Dropped()
		if dropped > reported && len(w.lines) == 0 {
			fmt.Fprintf(out, "time=%s level=WARN msg=\"dropped log lines that nothing was reading\" lines=%d\n",
				time.Now().Format("2006-01-02T15:04:05.000Z07:00"), dropped-reported)
			reported = dropped
		}
	}
}
