// Package konglog reads what Kong's file-log plugin writes: one JSON object a line.
package konglog

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxLineSize = 1 << 20 // Kong's lines have a few KiB, and nginx bounds the headers in them

	// A time outside the years 2001 to 2286 is not in milliseconds.
	earliest, latest = 1e12, 1e13
)

// A Log is one file of records, in the order that their requests ended.
type Log struct {
	Name string

	Lines           int // read so far, without blank ones
	Unreadable      int // of those, the ones that are cut off or not Kong's
	FirstUnreadable int // a line number

	in     *bufio.Reader
	number int
	head   *Record // read, and not yet handed on
	ended  bool
}

// Open starts to read a log.
func Open(name string, in io.Reader) *Log {
	return &Log{Name: name, in: bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), maxLineSize)}
}

// Next returns the earliest among each log's next record, so that the logs of several nodes are
// read side by side. After the last it returns nil. A log without any record is an error.
func Next(logs []*Log) (*Record, error) {
	var first *Log
	for _, log := range logs {
		if err := log.fill(); err != nil {
			return nil, fmt.Errorf("%s: %w", log.Name, err)
		}
		if log.head != nil && (first == nil || log.head.StartedAt < first.head.StartedAt) {
			first = log
		}
	}
	if first == nil {
		return nil, nil
	}
	record := first.head
	first.head = nil
	return record, nil
}

var errForeign = errors.New("no line is a record of Kong's file-log plugin, which is a JSON object with started_at in milliseconds; " +
	"pipe a compressed log through zcat, and indented JSON through jq -c")

func (l *Log) fill() error {
	for l.head == nil && !l.ended {
		line, err := l.readLine()
		if l.ended = errors.Is(err, io.EOF); err != nil && !l.ended {
			return err
		}
		if l.number++; len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		l.Lines++
		if l.head = parse(line); l.head != nil {
			l.head.Log, l.head.Line = l.Name, l.number
		} else if l.Unreadable++; l.Unreadable == 1 {
			l.FirstUnreadable = l.number
		}
	}
	if l.ended && l.Lines > 0 && l.Unreadable == l.Lines {
		return errForeign
	}
	return nil
}

// readLine steps over a line that is too long, and returns something unreadable in its place.
func (l *Log) readLine() ([]byte, error) {
	line, err := l.in.ReadSlice('\n')
	for errors.Is(err, bufio.ErrBufferFull) {
		line = []byte("too long")
		_, err = l.in.ReadSlice('\n')
	}
	return line, err
}

// parse returns nil for a line that is no record. It allows a prefix, as container logs have.
func parse(line []byte) *Record {
	var r Record
	object := line[max(bytes.IndexByte(line, '{'), 0):]
	if json.Unmarshal(object, &r) != nil || r.StartedAt < earliest || r.StartedAt > latest {
		return nil
	}
	return &r
}
