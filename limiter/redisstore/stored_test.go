package redisstore

import (
	"testing"

	"rate-limiting-go/limiter"
)

// Whatever a hash holds, reading it gives a usage and no panic.
func FuzzDecodeHash(f *testing.F) {
	const start = 1_830_297_600_000
	state := string(appendNumbers(nil, start, 5, 7, 10, 0))
	extras := string(appendNumbers(nil, start, start, start+1e9, 7, 3, 2, 50, start+1e9)) + "17 Europe/Berlin"
	previous := string(appendNumbers(nil, start-1e9, start, 7, 10, 0, 2, 4)) + "\x01a"
	ledger := string(appendNumbers(nil, start, 0, 4, 0, 0, 0)) + "\x01a" + string(rune(len(previous))) + previous
	history := "\xce\x6c\x00\x00\x00\xce\x6c\x10\x00\x00\x05\xcd\x03\xe8\x00\x00\x00\xa1b"
	journal := `[{"kind":"grant","id":"a","at":1,"changes":[{"algorithm":2,"seconds":2592000,"kept":4}]}]`
	f.Add("calendar:2592000", state, extras, ledger, history, journal)
	f.Add("token_bucket:60", state, "", "", "", "")

	f.Fuzz(func(t *testing.T, field, state, extras, ledger, history, journal string) {
		var k storedKey
		h := hash{field, state, "+" + field, extras, "$" + field, ledger, "#" + field, history, journalField, journal}
		k.decode(h, span{})
		k.advance(start + 1000)
		var u limiter.Usage
		k.usage(&u, start+1000)
		entries, _ := k.journal()
		entries.Grants(k.counters)
		for _, w := range u.Windows {
			if w.Remaining < 0 {
				t.Errorf("got %+v", w)
			}
		}
	})
}
