// Soak runs three nodes of the kong on PATH under a seeded schedule of faults. On one the bridge runs the
// server, one has the bridge and a server beside it, and one uses go-pdk. The traffic is light, with heavy
// bodies and open streams among it. It needs Linux and redis-server, uses only loopback, and leaves nothing running.
//
// After each episode of faults it lets the nodes recover, and fails unless:
//   - the admitted requests equal Redis's counts plus what the metrics report as not counted;
//   - every response was 200 or 429, but for the go-pdk node's 500s while its server was away;
//   - each server's memory has stayed within its bound.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"time"

	"rate-limiting-go/test/harness"
)

func main() {
	log.SetFlags(0)
	duration := flag.Duration("duration", 10*time.Minute, "start new episodes for this long, at most an hour")
	seed := flag.Uint64("seed", 1, "picks the schedule of faults")
	flag.Parse()
	if flag.NArg() > 0 || *duration <= 0 || *duration > time.Hour {
		log.Fatal("soak: give a -duration from 1s to 1h, and no other argument; see -help")
	}
	if err := run(*duration, *seed); err != nil {
		log.Fatal("soak: ", err)
	}
}

func run(duration time.Duration, seed uint64) (err error) {
	harness.AvoidEdge(24*time.Hour, duration+5*time.Minute) // the counts start afresh at midnight UTC
	f, err := startFleet()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.close()) }()

	start, count := time.Now(), 0
	var total balance
	for e := range schedule(seed) {
		if time.Since(start) >= duration {
			break
		}
		count++
		log.Printf("%4.0f s  %v", time.Since(start).Seconds(), e)
		total, err = f.play(e, total)
		if err != nil {
			return fmt.Errorf("episode %d of -seed %d: %w\n%s", count, seed, err, f.logTails())
		}
	}
	fmt.Printf("\nPassed %d episodes in %v.\n%v\n", count, time.Since(start).Round(time.Second), total)
	for _, n := range f.nodes {
		fmt.Printf("The %s node answered %v. Its server used at most %.0f MB of the %.0f MB that it may.\n",
			n.kind, n.answered, n.peakMemory/1e6, memoryBound/1e6)
	}
	return nil
}
