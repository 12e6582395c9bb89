package pdk

import (
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"rate-limiting-go/plugin/engine"
)

// Kong never closes the instance of a deleted plugin, or of a worker that has exited. Dropping one
// that is still wanted is safe, but makes Kong restart them all. So when an instance starts, the idle
// ones are dropped only if a day has passed or they have piled up.
const (
	sweepInterval = 24 * time.Hour
	fewInstances  = 10_000
)

type instances struct {
	engine.IdleMap[int32, *engine.Instance]

	mu      sync.Mutex
	lastID  int32
	sweptAt time.Time
	kept    int // by the last sweep
}

// newInstances numbers instances from a random start, because Kong's workers go on using the ids of
// the server before this one, and those must not reach another config.
func newInstances() *instances { return &instances{lastID: rand.Int32(), sweptAt: time.Now()} }

// add returns the id of a new instance.
func (all *instances) add(in *engine.Instance) int32 {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.Len() >= all.kept+fewInstances || time.Since(all.sweptAt) > sweepInterval {
		all.Sweep(nil)
		all.sweptAt = time.Now()
		all.kept = all.Len()
	}
	all.lastID = all.lastID%math.MaxInt32 + 1
	all.GetOrMake(all.lastID, func() *engine.Instance { return in })
	return all.lastID
}
