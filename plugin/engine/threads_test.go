package engine

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestASecondThreadRunsOnlyWhileBodiesNeedIt(t *testing.T) {
	for name, c := range map[string]struct {
		size, count    int
		parsing, pause time.Duration
		want           int64
	}{
		"a few short ones":  {size: 9000, count: 999, parsing: time.Millisecond, pause: 4 * time.Millisecond, want: 1},
		"a flood of them":   {size: 9000, count: 100, parsing: time.Millisecond, want: 2},
		"one that inflates": {size: 1000, count: 1, parsing: 50 * time.Millisecond, want: 2},
		"a long one":        {size: longBody, count: 1, want: 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var threads atomic.Int64
				threads.Store(1)
				spare := newSpareThread(1, 2, func(n int) { threads.Store(int64(n)) })
				for range c.count {
					spare.expect(c.size)
					time.Sleep(c.parsing)
					spare.account(c.parsing)
					time.Sleep(c.pause)
				}
				if got := threads.Load(); got != c.want {
					t.Errorf("it has %d threads, want %d", got, c.want)
				}
				time.Sleep(spareLife)
				synctest.Wait()
				if got := threads.Load(); got != 1 {
					t.Errorf("it still has %d threads", got)
				}
			})
		})
	}
}
