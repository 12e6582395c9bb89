package engine

import (
	"runtime"
	"time"

	"golang.org/x/time/rate"
)

const (
	// Parsing may take a quarter of the only thread, and so much at a stretch.
	parsingShare = 0.25
	parsingBurst = 20 * time.Millisecond

	// longBody is the size from which one body may take longer than parsingBurst.
	longBody = 256 << 10

	// spareLife is how long the spare thread stays after it was last needed.
	spareLife = 10 * time.Second
)

// A spareThread gives a server that has one thread a second, while bodies would keep requests waiting for
// the first. At other times one thread is faster, since Go wakes the other for each request.
type spareThread struct {
	start  func()
	stop   *time.Timer
	budget *rate.Limiter // of nanoseconds of parsing
}

// newSpareThread returns a spareThread that calls setThreads with a number from usual to most.
func newSpareThread(usual, most int, setThreads func(int)) *spareThread {
	s := &spareThread{
		start:  func() { setThreads(most) },
		stop:   time.AfterFunc(spareLife, func() { setThreads(usual) }),
		budget: rate.NewLimiter(rate.Limit(parsingShare*float64(time.Second)), int(parsingBurst)),
	}
	s.stop.Stop()
	return s
}

func setThreads(n int) { runtime.GOMAXPROCS(n) }

// expect takes note of a body that is about to be parsed.
func (s *spareThread) expect(size int) {
	if size >= longBody {
		s.use()
	}
}

// account takes note of the time that parsing a body took.
func (s *spareThread) account(parsing time.Duration) {
	if !s.budget.AllowN(time.Now(), int(parsing)) {
		s.use()
	}
}

func (s *spareThread) use() {
	s.stop.Reset(spareLife)
	s.start()
}
