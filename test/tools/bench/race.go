package main

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"time"

	"rate-limiting-go/test/harness"
)

// A race is one scenario's samples.
type race struct {
	scenario    scenario
	contestants []contestant
	samples     map[contestant][]sample // in the order of the rounds
}

// fullHeats are those in which all contestants run.
const fullHeats = 4

// entrants returns the contestants of a heat. The later ones are for comparisons that a few points decide.
func (r *race) entrants(heat int) []contestant {
	return slices.DeleteFunc(slices.Clone(r.contestants), func(c contestant) bool {
		return heat >= fullHeats && (c.limiter == bundled || c.limiter == pdk || c.limiter == expressions)
	})
}

// runHeat adds rounds to a race. In each, every contestant has one run of length d. A slow spell of the machine
// lasts longer than a run, so it slows both sides of a round's ratio.
func (r *rig) runHeat(into *race, rounds int, d time.Duration) error {
	for _, c := range r.contestants {
		if err := r.warmUp(c); err != nil {
			return r.explain(c, err)
		}
	}
	if err := r.fill(); err != nil {
		return err
	}
	for range rounds {
		for _, c := range order(r.contestants, into.rounds()) {
			s, err := r.run(c, d)
			if err != nil {
				return r.explain(c, err)
			}
			into.samples[c] = append(into.samples[c], s)
		}
	}
	return nil
}

func (r *rig) run(c contestant, d time.Duration) (sample, error) {
	// No two runs have one seed or one burst key, or the second would find the first one's keys cached.
	r.runs++
	if !r.scenario.isTimed() {
		return r.burst(c)
	}
	if err := r.leadIn(c); err != nil {
		return sample{}, err
	}
	s, err := r.sample(c, d)
	if c.mode == batched {
		time.Sleep(syncRate) // or its last sync would fall in the next contestant's run
	}
	return s, err
}

// order returns the contestants as they run in a round. It is shuffled, so that none always follows the same
// other, or itself. Those of one mode stay next to each other.
func order(list []contestant, round int) []contestant {
	random := rand.New(rand.NewPCG(uint64(round), 0))
	list = slices.Clone(list)
	random.Shuffle(len(list), reflect.Swapper(list))
	var modesMet []mode
	for _, c := range list {
		modesMet = append(modesMet, c.mode)
	}
	slices.SortStableFunc(list, func(a, b contestant) int {
		return slices.Index(modesMet, a.mode) - slices.Index(modesMet, b.mode)
	})
	return list
}

// spareKey is none of the keys that are measured.
const spareKey = "spare"

// warmUpTime is for each Kong, which is a tenth slower until LuaJIT has compiled and its heap has grown. One
// mode's share outlasts the three sync intervals in which a new batching node takes no credit.
const warmUpTime = 2 * time.Second

// warmUp starts the plugin's instance, uses up the limit if the scenario refuses, and puts it under load.
func (r *rig) warmUp(c contestant) error {
	if err := r.checkCharging(c); err != nil {
		return err
	}
	r.runs++
	_, err := r.wrk(c, warmUpTime/time.Duration(len(r.kong(c).contestants)))
	return err
}

// checkCharging makes sure that the contestant's plugin runs, and charges what the reply costs.
func (r *rig) checkCharging(c contestant) error {
	get := func() harness.Response { return r.node(c).Do(r.scenario.request(c, spareKey)) }
	remaining := "RateLimit-Remaining"
	if c.limiter == bundled && r.scenario.onReply != "" {
		remaining = "X-RateLimit-Remaining-Units-Day"
	}
	first := get()
	if c.limiter != none && first.Int(remaining) < 0 {
		return fmt.Errorf("the plugin set no headers: %v", first)
	}
	if c.limiter == none || r.scenario.cost == 0 {
		return nil
	}
	time.Sleep(3 * syncRate) // a reply is charged after the client has it
	if charged := first.Int(remaining) - get().Int(remaining); charged != r.scenario.cost {
		return fmt.Errorf("a request was charged %d, and cost %d", charged, r.scenario.cost)
	}
	return nil
}

// leadIn refills the connection pools that have timed out since the contestant's last run, and gives
// Kong time to finish what the previous contestant left to timers.
func (r *rig) leadIn(c contestant) error {
	const count = 256
	status := r.scenario.statusOf(c)
	tally := r.flood(c, spareKey, count)
	if tally[status] != count {
		return fmt.Errorf("expected only status %d, got %v", status, tally)
	}
	return nil
}

func (r *rig) flood(c contestant, key string, count int) harness.Tally {
	return r.node(c).Flood(count, r.scenario.connections, r.scenario.request(c, key))
}
