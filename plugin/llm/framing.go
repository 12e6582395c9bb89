package llm

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"strings"
)

// A framing is a way in which a body holds its JSON documents.
type framing interface {
	// readHead reads a body from its beginning.
	readHead(t *tally, head string)

	// readTail reads what follows a gap. It ends where the body does if complete is true, and else anywhere.
	readTail(t *tally, tail string, complete bool)
}

const eventStreamType = "text/event-stream"

// framingOf returns the framing of a body that begins with head. It returns nil for a type such as
// text/plain, where a model may have written every byte.
func framingOf(contentType, head string) framing {
	mediaType, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	mediaType = strings.TrimSpace(mediaType)
	first := strings.TrimLeft(head, " \t\r\n")
	switch {
	case mediaType == "application/vnd.amazon.eventstream":
		return binaryFrames{}
	case mediaType != "" && mediaType != eventStreamType && !strings.Contains(mediaType, "json"):
		return nil
	case strings.HasPrefix(first, "{") || strings.HasPrefix(first, "["):
		return plainJSON{inLines: strings.Contains(mediaType, "ndjson") || strings.Contains(mediaType, "stream")}
	}
	return serverEvents{}
}

// plainJSON is an object, an array of objects, or an object on each line.
type plainJSON struct{ inLines bool }

func (plainJSON) readHead(t *tally, head string) { t.read(head) }

func (f plainJSON) readTail(t *tally, tail string, complete bool) {
	switch {
	case complete:
		t.read(mend(tail, t.events > 0))
	case f.inLines:
		t.read(mend(tail[:strings.LastIndexByte(tail, '\n')+1], true))
	}
}

// serverEvents are server-sent events.
type serverEvents struct{}

func (serverEvents) readHead(t *tally, head string) {
	for head != "" {
		var data string
		data, head, _ = nextEvent(head)
		t.read(data)
		t.endEvent()
	}
}

func (f serverEvents) readTail(t *tally, tail string, complete bool) {
	data, rest, ended := nextEvent("data:" + tail) // the line that the tail begins in is taken for data
	if ended || complete {
		t.read(mend(data, true))
		t.endEvent()
	}
	f.readHead(t, rest)
}

// nextEvent returns the data of a stream's first event, and whether the blank line that ends it came.
func nextEvent(stream string) (data, rest string, ended bool) {
	var joined []byte
	for stream != "" && !ended {
		var line string
		line, stream = nextLine(stream)
		ended = line == ""
		switch value, isData := strings.CutPrefix(line, "data:"); {
		case !isData:
		case data == "":
			data = value
		case joined == nil:
			joined = append([]byte(data), value...)
		default:
			joined = append(joined, value...)
		}
	}
	if joined != nil {
		data = string(joined)
	}
	return data, stream, ended
}

// nextLine cuts off a line, which ends in LF, CRLF or CR.
func nextLine(text string) (line, rest string) {
	const stride = 512 // a search to the end, for an ending that the text does not use, would take quadratic time
	for from := 0; from < len(text); from += stride {
		piece, _, hasLF := strings.Cut(text[from:min(from+stride, len(text))], "\n")
		piece, _, hasCR := strings.Cut(piece, "\r")
		if end := from + len(piece); hasCR {
			return text[:end], strings.TrimPrefix(text[end+1:], "\n")
		} else if hasLF {
			return text[:end], text[end+1:]
		}
	}
	return text, ""
}

// binaryFrames are Amazon's event stream. A frame has its length, that of its headers and a checksum of
// those two, then the headers, the JSON and a checksum of it all.
type binaryFrames struct{}

const (
	preludeSize  = 12
	checksumSize = 4
)

func (binaryFrames) readHead(t *tally, head string) {
	for {
		start, size, ok := frameAt(head)
		if !ok {
			return
		}
		t.read(unwrap(head[min(start, len(head)):min(size-checksumSize, len(head))]))
		t.endEvent()
		head = head[min(size, len(head)):]
	}
}

// readTail looks for the first frame. A model cannot write one, since JSON has no zero bytes.
func (f binaryFrames) readTail(t *tally, tail string, complete bool) {
	first := 0
	for ; first < len(tail); first++ {
		if _, _, ok := frameAt(tail[first:]); ok {
			break
		}
	}
	if first > checksumSize && (first < len(tail) || complete) {
		t.read(mend(tail[:first-checksumSize], false))
		t.endEvent()
	}
	f.readHead(t, tail[first:])
}

// frameAt returns where the JSON starts in the frame that text begins with, and the frame's size.
func frameAt(text string) (start, size int, ok bool) {
	if len(text) < preludeSize || text[0] != 0 { // a frame is shorter than 16 MiB
		return 0, 0, false
	}
	prelude := []byte(text[:preludeSize])
	total, headers := binary.BigEndian.Uint32(prelude), binary.BigEndian.Uint32(prelude[4:])
	if uint64(headers)+preludeSize+checksumSize > uint64(total) {
		return 0, 0, false
	}
	isIntact := crc32.ChecksumIEEE(prelude[:8]) == binary.BigEndian.Uint32(prelude[8:])
	return preludeSize + int(headers), int(total), isIntact
}

// unwrap returns the model's own event, which InvokeModel sends in base64, or else the payload itself.
func unwrap(payload string) string {
	l := lexer{text: payload}
	if l.peek() != '{' {
		return payload
	}
	for l.enter(); l.more(); l.skip() {
		if l.key() == "bytes" && l.peek() == '"' {
			inner, _ := base64.StdEncoding.DecodeString(unescape(l.quoted())) // of one that is cut off, the start
			return string(inner)
		}
	}
	return payload
}
