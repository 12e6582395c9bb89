package redisstore

import (
	"net/url"
	"strconv"
	"strings"
	"time"

	"rate-limiting-go/limiter"
)

// formatVersion is part of every key. Counters outlive releases, so a release may add fields, but a change to one that
// exists needs a new version and a migration. docs/how-it-works.md describes what is stored.
const formatVersion = "v1"

// The fields of a hash, or how they start.
const (
	recordMark = '@'
	termsMark  = '+'
	importMark = '='
	banField   = "ban"
)

// DefaultPrefix is the usual start of the keys.
const DefaultPrefix = "rl"

func (b *Backend) appendHashKey(text []byte, k limiter.Key) []byte {
	for _, part := range [...]string{
		b.prefix, "{", url.QueryEscape(k.Kind), ":", url.QueryEscape(k.Value), "}:",
		url.QueryEscape(k.Namespace), ":", url.QueryEscape(k.Rule),
	} {
		text = append(text, part...)
	}
	return text
}

func (b *Backend) hashKey(k limiter.Key) string { return string(b.appendHashKey(nil, k)) }

// parseHashKey is the inverse of hashKey. It reports false for any other key.
func (b *Backend) parseHashKey(name string) (k limiter.Key, ok bool) {
	identity, limit, _ := strings.Cut(strings.TrimPrefix(name, b.prefix+"{"), "}:")
	k.Kind, k.Value, _ = strings.Cut(identity, ":")
	k.Namespace, k.Rule, _ = strings.Cut(limit, ":")
	for _, part := range []*string{&k.Kind, &k.Value, &k.Namespace, &k.Rule} {
		*part, _ = url.QueryUnescape(*part) // what does not decode fails the comparison below
	}
	return k, string(b.appendHashKey(make([]byte, 0, 256), k)) == name
}

func (b *Backend) appendLogKey(text []byte, k limiter.Key, w limiter.Window) []byte {
	return appendField(append(b.appendHashKey(text, k), ':'), w)
}

func (b *Backend) nodesKey(namespace string) string {
	return b.prefix + "nodes:{" + url.QueryEscape(namespace) + "}"
}

// bansKey names the hash whose field "at" says, in decimal, when a key of the namespace was last banned by hand.
func (b *Backend) bansKey(namespace string) string { return b.nodesKey(namespace) + ":bans" }

// liftsKey names the hash whose field "at" says the same of when any ban was last lifted or replaced.
func (b *Backend) liftsKey() string { return b.prefix + "lifts" }

// appendField appends the name of w's counter within its hash.
func appendField(text []byte, w limiter.Window) []byte {
	if w.Algorithm == limiter.Calendar && w.Size == limiter.Day {
		w.Algorithm = limiter.Fixed
	}
	text = append(append(text, w.Algorithm.String()...), ':')
	return strconv.AppendInt(text, int64(w.Size/time.Second), 10)
}

// parseField is the inverse of appendField. It reports false for any other field.
func parseField(field string) (limiter.Window, bool) {
	name, seconds, _ := strings.Cut(field, ":")
	algorithm, known := limiter.ParseAlgorithm(name)
	if !known {
		return limiter.Window{}, false
	}
	size, err := strconv.Atoi(seconds)
	return limiter.Window{Algorithm: algorithm, Size: time.Duration(size) * time.Second}, err == nil
}
