// Package doctor checks what the rate limiter depends on, and says how to fix what is wrong.
package doctor

import (
	"fmt"
	"slices"
)

// A Status is how one check came out.
type Status string

// The statuses.
const (
	OK      Status = "ok"
	Warning Status = "warning" // limiting works, but something else does not, or may not
	Failed  Status = "failed"
)

// A Result is the outcome of one check.
type Result struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"` // unless Status is OK
}

func ok(check, format string, args ...any) Result {
	return Result{Check: check, Status: OK, Detail: fmt.Sprintf(format, args...)}
}

func warning(check, detail, fix string) Result {
	return Result{Check: check, Status: Warning, Detail: detail, Fix: fix}
}

func failed(check, detail, fix string) Result {
	return Result{Check: check, Status: Failed, Detail: detail, Fix: fix}
}

// worst returns the first of the results that has the gravest status.
func worst(results []Result) Result {
	gravity := map[Status]int{OK: 0, Warning: 1, Failed: 2}
	return slices.MaxFunc(results, func(a, b Result) int { return gravity[a.Status] - gravity[b.Status] })
}
