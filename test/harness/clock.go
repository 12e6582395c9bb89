package harness

import "time"

// AvoidEdge returns once the current window of that size has at least need left to run, which for
// a long window is nearly always at once. size must divide a day.
func AvoidEdge(size, need time.Duration) {
	if time.Until(time.Now().Truncate(size).Add(size)) < need {
		NextWindow(size)
	}
}

// NextWindow sleeps until a window of that size has just begun. size must divide a day.
func NextWindow(size time.Duration) {
	const margin = 20 * time.Millisecond // for clocks that are read back from Redis
	time.Sleep(time.Until(time.Now().Truncate(size).Add(size + margin)))
}
