package llm

import (
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"strings"
)

// Of an inflated body, this much is kept at each end, and no more than maxInflated is read.
const (
	inflatedEnd = 64 << 10
	maxInflated = 256 << 20
)

// decode replaces a compressed body by the ends of what it inflates to, and reports whether it could.
func (r *Reply) decode() bool {
	coding := strings.ToLower(strings.TrimSpace(r.Header("content-encoding")))
	if coding == "" || coding == "identity" {
		return true
	}
	compressed := r.beforeGap()
	inflated, err := inflate(coding, compressed)
	if err != nil {
		return false
	}

	var kept ends
	length, err := io.Copy(&kept, io.LimitReader(inflated, maxInflated))
	if r.gap() > 0 { // the rest is taken to inflate as the head does
		length = int64(min(float64(length)*float64(r.Length)/float64(len(compressed)), 1<<60))
	}
	*r = Reply{
		Header:   r.Header,
		Head:     string(kept.head),
		Tail:     string(kept.tail),
		Length:   length,
		Complete: err == nil && length < maxInflated,
	}
	return true
}

func inflate(coding, compressed string) (io.Reader, error) {
	switch strings.ToLower(strings.TrimSpace(coding)) {
	case "gzip", "x-gzip":
		return gzip.NewReader(strings.NewReader(compressed))
	case "deflate":
		return zlib.NewReader(strings.NewReader(compressed))
	}
	return nil, errors.ErrUnsupported
}

// ends is a writer that keeps the first and the last bytes.
type ends struct{ head, tail []byte }

func (e *ends) Write(p []byte) (int, error) {
	forHead := min(len(p), inflatedEnd-len(e.head))
	e.head = append(e.head, p[:forHead]...)
	e.tail = append(e.tail, p[forHead:]...)
	if len(e.tail) > 2*inflatedEnd {
		e.tail = append(e.tail[:0], e.tail[len(e.tail)-inflatedEnd:]...)
	}
	return len(p), nil
}
