package main

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"time"
)

// An episode is some faults at once. Half way through it, one node is disturbed.
type episode struct {
	redis  redisState
	flood  bool // of new keys, far more than a server may hold
	action action
	node   int // that the action befalls
	length time.Duration
}

type redisState string

const (
	healthy redisState = "healthy"
	slow    redisState = "slow"   // replies come just within the timeout
	frozen  redisState = "frozen" // calls are taken, and run only afterwards
	cutOff  redisState = "cut off"
)

type action string

const (
	nothing action = "nothing"
	reload  action = "kong reload"
	restart action = "SIGTERM and restart of the server"
	crash   action = "SIGKILL and restart of the server"
)

func (a action) endsTheServer() bool { return a == restart || a == crash }

// schedule yields every combination of faults in a random order, and then starts again.
func schedule(seed uint64) iter.Seq[episode] {
	var deck []episode
	for _, redis := range []redisState{healthy, slow, frozen, cutOff} {
		for _, action := range []action{nothing, reload, restart, crash} {
			// What a server drops as it exits without Redis shows only in its log, since its metrics end
			// with it. A crash covers that case, with counts that are known beforehand.
			if action == restart && redis != healthy {
				continue
			}
			for node := range kinds {
				deck = append(deck, episode{redis: redis, action: action, node: node})
			}
		}
	}
	return func(yield func(episode) bool) {
		random := rand.New(rand.NewPCG(seed, 0))
		for {
			for _, i := range random.Perm(len(deck)) {
				e := deck[i]
				e.flood = random.IntN(2) == 0
				e.length = time.Duration(6+random.IntN(7)) * time.Second
				if !yield(e) {
					return
				}
			}
		}
	}
}

func (e episode) String() string {
	text := fmt.Sprintf("Redis %s for %v", e.redis, e.length)
	if e.flood {
		text += ", a flood of keys"
	}
	if e.action != nothing {
		text += fmt.Sprintf(", %s on the %s node", e.action, kinds[e.node])
	}
	return text
}
