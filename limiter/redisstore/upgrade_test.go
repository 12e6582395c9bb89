package redisstore_test

import (
	"encoding/hex"
	"os"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/limiter"
)

// testdata/counters-0.1.0.txt is all that release 0.1.0 left in Redis after it had admitted costs of 2 at
// 50 s before Epoch, 6 at 10 s before and 3 at 5 s after. Every later release must go on counting from it.
func TestCountersOfRelease010AreContinued(t *testing.T) {
	f := newFixture(t, single(t))
	dump, err := os.ReadFile("testdata/counters-0.1.0.txt")
	f.must(err)
	for line := range strings.Lines(string(dump)) {
		words := strings.Fields(line)
		if words[0] == "RPUSH" {
			f.must(f.client.Redis().RPush(t.Context(), words[1], words[2:]).Err())
			continue
		}
		value, err := hex.DecodeString(words[3])
		f.must(err)
		f.must(f.client.Redis().HSet(t.Context(), words[1], words[2], value).Err())
	}

	key := limiter.Key{Namespace: "pay:v2", Rule: "per-ip", Kind: "consumer", Value: "a b:c"}
	f.clock.Set(15 * time.Second)
	for w, want := range map[limiter.Window]int64{
		{Algorithm: limiter.Sliding, Size: time.Minute, Limit: 20}:               3 + 8*3/4 - 1,
		{Algorithm: limiter.Fixed, Size: time.Minute, Limit: 20}:                 3,
		{Algorithm: limiter.Calendar, Size: limiter.Day, Limit: 20}:              3,
		{Algorithm: limiter.Calendar, Size: limiter.Month, Limit: 20}:            3,
		{Algorithm: limiter.Calendar, Size: limiter.Year, Limit: 20}:             3,
		{Algorithm: limiter.SlidingLog, Size: time.Minute, Limit: 20}:            6 + 3,
		{Algorithm: limiter.TokenBucket, Size: time.Minute, Limit: 7, Burst: 20}: 7, // 6 + 3 - 7 × 25/60, rounded up
		{Algorithm: limiter.LeakyBucket, Size: time.Minute, Limit: 7, Burst: 20}: 7,
	} {
		if got := f.take(limiter.Check{Key: key, Windows: []limiter.Window{w}}).Windows[0].Used; got != want+1 {
			t.Errorf("%+v has used %d, want %d", w, got, want+1)
		}
	}
	for _, w := range f.scan("")[key] {
		if w.Algorithm == limiter.Calendar && w.Previous.Used != 8 {
			t.Errorf("the period before: %+v", w)
		}
	}
}
