// Rediscost measures how much of Redis's CPU a decision takes, and prints Markdown tables. It is a module of its own
// to keep the limiter that it compares with out of the product's dependencies. Run it with
//
//	go -C test/tools/rediscost run .
//
// Each figure is the user and system time of a fresh Redis, by INFO, divided by the decisions made meanwhile. Loads
// run in a child process, so that an earlier commit can be measured by the same code. loads.go describes them.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"rate-limiting-go/test/redistest"
)

const (
	rounds = 3

	// The most that each ratio should be.
	peerTarget    = 1.0 / 3
	batchedTarget = 0.55
)

func main() {
	log.SetFlags(0)
	base := flag.String("base", "9b8c332",
		"an earlier `commit` to measure too, by default release 0.2.0; empty for none")
	name := flag.String("load", "", "run only this `load` and print its cost in µs")
	addr := flag.String("redis", "", "the `address` of the Redis for -load")
	flag.Parse()

	var err error
	if *name != "" {
		err = printCost(*name, *addr)
	} else {
		err = compare(*base)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// A version is a build of this program against some state of the limiter.
type version struct{ name, program string }

func compare(base string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	versions := []version{{name: "this code", program: self}}
	if base != "" {
		dir, err := os.MkdirTemp("", "rediscost")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		program, err := buildAgainst(base, dir)
		if err != nil {
			return err
		}
		versions = append(versions, version{name: base, program: program})
	}
	return errors.Join(compareWithPeer(versions), compareModes(versions))
}

// buildAgainst builds this program in a copy of an earlier commit.
func buildAgainst(commit, dir string) (program string, err error) {
	const script = `set -e
		git -C ../../.. archive "$1" | tar -x -C "$2"
		mkdir -p "$2/test/tools/rediscost"
		cp *.go go.mod go.sum "$2/test/tools/rediscost"
		go -C "$2/test/tools/rediscost" build -mod=mod -buildvcs=false -o "$2/rediscost"`
	out, err := exec.Command("sh", "-c", script, "sh", commit, dir).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("building against %s (pass -base= to leave it out): %w\n%s", commit, err, out)
	}
	return dir + "/rediscost", nil
}

// compareWithPeer runs the uniform loads in shuffled rounds, and prints their medians.
func compareWithPeer(versions []version) error {
	type entrant struct {
		version
		load  string
		costs []float64
	}
	peer := &entrant{version: version{name: "`go-redis/redis_rate`", program: versions[0].program}, load: "peer"}
	entrants := []*entrant{peer}
	for _, v := range versions {
		entrants = append(entrants, &entrant{version: v, load: "uniform"})
	}
	for range rounds {
		for _, i := range rand.Perm(len(entrants)) {
			e := entrants[i]
			cost, err := e.measure(e.load)
			if err != nil {
				return err
			}
			e.costs = append(e.costs, cost)
		}
	}

	fmt.Printf("| A synchronous decision | Redis's CPU, µs | ÷ `redis_rate` (target %.2f) |\n|---|--:|--:|\n",
		peerTarget)
	for _, e := range entrants {
		fmt.Printf("| %s | %.1f | %.2f |\n", e.name, median(e.costs), median(e.costs)/median(peer.costs))
	}
	return nil
}

// compareModes runs the two long-tailed loads of each version side by side.
func compareModes(versions []version) error {
	fmt.Printf("\n| Long-tailed traffic | Synchronous, µs | Batched, µs | Batched ÷ synchronous (target %.2f) |\n",
		batchedTarget)
	fmt.Println("|---|--:|--:|--:|")
	for _, v := range versions {
		var costs [2]float64
		var both errgroup.Group
		for i, load := range []string{"synchronous", "batched"} {
			both.Go(func() (err error) {
				costs[i], err = v.measure(load)
				return err
			})
		}
		err := both.Wait()
		if err != nil {
			return err
		}
		fmt.Printf("| %s | %.1f | %.1f | %.2f |\n", v.name, costs[0], costs[1], costs[1]/costs[0])
	}
	return nil
}

// measure runs a load on a Redis of its own.
func (v version) measure(load string) (micros float64, err error) {
	server, err := redistest.Start(redistest.Options{})
	if err != nil {
		return 0, err
	}
	defer server.Close()
	child := exec.Command(v.program, "-load", load, "-redis", server.Addr())
	child.Stderr = os.Stderr
	out, err := child.Output()
	if err != nil {
		return 0, fmt.Errorf("%s, load %s: %w", v.name, load, err)
	}
	return strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
