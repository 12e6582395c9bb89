package llm

import (
	"errors"
	"io"
	"iter"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

const (
	// maxDecoded bounds the work that a small body can cause by expanding.
	maxDecoded = 256 << 20

	// maxZstdWindow is the most that RFC 9659 lets an HTTP body ask for.
	maxZstdWindow = 8 << 20
)

// A decoder decompresses a body that comes in chunks. Decompressors pull their input, so one runs
// as a coroutine that pauses whenever it has used up a chunk.
type decoder struct {
	chunk  []byte
	pause  func(struct{}) bool
	resume func() (struct{}, bool)
	close  func() // ends the input, and passes on what the decompressor still holds
	failed bool
}

// newDecoder returns a decoder for a Content-Encoding, which gives its output to emit.
func newDecoder(coding string, emit func([]byte)) *decoder {
	d := new(decoder)
	d.resume, d.close = iter.Pull(func(pause func(struct{}) bool) {
		d.pause = pause
		d.failed = !errors.Is(decompress(coding, d, emit), io.EOF)
	})
	return d
}

// feed decompresses a chunk. It returns false if the body is damaged, expands past maxDecoded or
// has an unknown coding.
func (d *decoder) feed(chunk []byte) bool {
	d.chunk = chunk
	d.resume()
	d.chunk = nil
	return !d.failed
}

// Read is the decompressor's input.
func (d *decoder) Read(p []byte) (int, error) {
	for len(d.chunk) == 0 {
		if !d.pause(struct{}{}) {
			return 0, io.EOF
		}
	}
	n := copy(p, d.chunk)
	d.chunk = d.chunk[n:]
	return n, nil
}

// decompress returns io.EOF at the proper end of the body.
func decompress(coding string, in io.Reader, emit func([]byte)) (err error) {
	var out io.Reader
	switch coding {
	case "gzip", "x-gzip":
		out, err = gzip.NewReader(in)
	case "deflate":
		out, err = zlib.NewReader(in)
	case "br":
		out = brotli.NewReader(in)
	case "zstd": // with a concurrency of 1 it starts no goroutine, so it needs no Close
		out, err = zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(maxZstdWindow))
	default:
		err = errors.ErrUnsupported
	}
	buffer := make([]byte, 8<<10)
	for total := 0; err == nil && total < maxDecoded; {
		var n int
		n, err = out.Read(buffer)
		emit(buffer[:n])
		total += n
	}
	return err
}
