// Package konglog reads what Kong's file-log plugin writes: one JSON object a line.
package konglog

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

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

	Lines        int   // read so far, without blank ones
	Unreadable   int   // of those, the ones that are cut off or not Kong's
	Damaged      int   // of those, the ones that look like a record and are not the last
	FirstProblem error // with the first unreadable line

	in     *bufio.Reader
	number int
	head   *Record // read, and not yet handed on
	ended  bool
}

// Open starts to read a log.
func Open(name string, in io.Reader) *Log {
	return &Log{
		Name: name,
		in:   bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), maxLineSize),
	}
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

var (
	errTooLong = fmt.Errorf("it is longer than %d MiB", maxLineSize>>20)
	errNoTime  = errors.New("it has no started_at in milliseconds")
)

func (l *Log) fill() error {
	for l.head == nil && !l.ended {
		line, err := l.in.ReadSlice('\n')
		tooLong := errors.Is(err, bufio.ErrBufferFull)
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = l.in.ReadSlice('\n')
		}
		l.ended = errors.Is(err, io.EOF)
		if err != nil && !l.ended {
			return err
		}
		l.number++
		switch {
		case tooLong:
			l.count(errTooLong, true)
		case len(bytes.TrimSpace(line)) > 0:
			problem := l.parse(line)
			l.count(problem, problem != nil && !l.ended && looksLikeRecord(line))
		}
	}
	if l.ended && l.Lines > 0 && l.Unreadable == l.Lines {
		return fmt.Errorf("no line is a record of Kong's file-log plugin (%w)\n"+
			"It takes one JSON object a line: pipe a compressed log through zcat, and other JSON through jq -c",
			l.FirstProblem)
	}
	return nil
}

func (l *Log) count(problem error, damaged bool) {
	l.Lines++
	if problem == nil {
		return
	}
	l.Unreadable++
	if damaged {
		l.Damaged++
	}
	if l.FirstProblem == nil {
		l.FirstProblem = fmt.Errorf("line %d: %w", l.number, problem)
	}
}

// parse makes a line the log's head. It allows a prefix, as container logs have.
func (l *Log) parse(line []byte) error {
	r := &Record{Log: l.Name, Line: l.number}
	if err := json.Unmarshal(line[max(bytes.IndexByte(line, '{'), 0):], r); err != nil {
		return err
	}
	if r.StartedAt < earliest || r.StartedAt > latest {
		return errNoTime
	}
	l.head = r
	return nil
}

// looksLikeRecord tells a part of a record from the other lines in a container's log.
func looksLikeRecord(line []byte) bool {
	return slices.ContainsFunc([]string{`"started_at"`, `"latencies"`, `"client_ip"`, `"upstream_uri"`},
		func(field string) bool { return bytes.Contains(line, []byte(field)) })
}
