package engine_test

import (
	"slices"
	"testing"

	"rate-limiting-go/plugin/engine"
)

func TestSweepRemovesWhatWasNotUsedSinceTheLast(t *testing.T) {
	var m engine.IdleMap[string, string]
	for _, key := range []string{"used", "kept", "idle"} {
		m.GetOrMake(key, func() string { return key })
	}
	if removed := m.Sweep(nil); removed != nil {
		t.Errorf("the first sweep removed %q", removed)
	}
	m.Get("used")
	removed := m.Sweep(func(value string) bool { return value == "kept" })
	if !slices.Equal(removed, []string{"idle"}) || m.Len() != 2 {
		t.Errorf("the second sweep removed %q and left %q", removed, m.Values())
	}
}
