package server

import (
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"rate-limiting-go/plugin/idle"
)

// Kong never closes the instance of a deleted plugin, or of a worker that has exited. Dropping one
// that is still wanted is safe, but makes Kong restart them all, so they are swept only daily or
// when they pile up.
const (
	instanceSweepInterval = 24 * time.Hour
	fewInstances          = 10_000
)

type instance struct {
	Instance
	err      error // why there is no Instance
	complain rate.Sometimes
}

type instances struct {
	idle.Map[int32, *instance]
	runtime Runtime

	mu      sync.Mutex
	lastID  int32
	sweepAt int
}

// newInstances numbers instances from a random start, because Kong's workers go on using the ids of
// the server before this one, and those must not reach another config.
func newInstances(env *Env, runtime Runtime) *instances {
	all := &instances{runtime: runtime, lastID: randomID(), sweepAt: fewInstances}
	env.Every(instanceSweepInterval, func() { all.Sweep(nil) })
	return all
}

func randomID() int32 { return rand.Int32() }

// start returns the id of a new instance. It does so for an unusable config too: that way each of
// its requests can be answered, and the reason can reach Kong's log.
func (all *instances) start(config []byte) int32 {
	in := &instance{complain: rate.Sometimes{Interval: logInterval}}
	in.Instance, in.err = all.build(config)

	all.mu.Lock()
	defer all.mu.Unlock()
	if all.Len() >= all.sweepAt {
		all.Sweep(nil)
		all.sweepAt = all.Len() + fewInstances
	}
	all.lastID = all.lastID%math.MaxInt32 + 1
	all.GetOrMake(all.lastID, func() *instance { return in })
	return all.lastID
}

func (all *instances) build(config []byte) (in Instance, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic while reading the config: %v", value)
		}
	}()
	if in, err = all.runtime.NewInstance(config); err != nil {
		return nil, fmt.Errorf("invalid config: %w", err)
	}
	return in, nil
}
