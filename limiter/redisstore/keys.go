package redisstore

import (
	"net/url"
	"strconv"
	"strings"
	"time"

	"rate-limiting-go/limiter"
)

// formatVersion is part of every key. Counters outlive releases, so a change to what is stored needs
// a new version and a migration. Version 1, with each name percent-encoded and each number a
// big-endian float64:
//
//	PREFIX:v1:{KIND:VALUE}:NAMESPACE:RULE        a hash of all that one limiter.Key has
//	    ALGORITHM:SECONDS                        at, count, previous, limit, burst
//	    @NODE:SLOT                               a dedup record: sequence, outcome (a byte), time, expiry,
//	                                             and maybe three bytes about thresholds and bans
//	    life                                     when the key expires; when to prune dedup records
//	    +ALGORITHM:SECONDS                       the counter's terms: at as last written, start, end, previous,
//	                                             grant, previous grant, told, told until; then "DAY ZONE"
//	    ban                                      when the key's ban ends
//	    =DIGEST                                  like a dedup record, with a source's imported count as its sequence
//	PREFIX:v1:{KIND:VALUE}:NAMESPACE:RULE:sliding_log:SECONDS
//	                                             a list: the time of each unit, in decimal
//	PREFIX:v1:nodes:{NAMESPACE}                  a hash of heartbeats
//	    NODE                                     joined and expiry, in microseconds
//
// Release 0.1.0 leaves the last three fields of the hash alone, so its nodes can share the counters.
// One hash per key makes a decision two commands however many windows it has, and lets Cluster move
// the key in one piece.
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
	text = append(append(text, b.prefix...), '{')
	text = append(append(text, url.QueryEscape(k.Kind)...), ':')
	text = append(append(text, url.QueryEscape(k.Value)...), "}:"...)
	text = append(append(text, url.QueryEscape(k.Namespace)...), ':')
	return append(text, url.QueryEscape(k.Rule)...)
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
