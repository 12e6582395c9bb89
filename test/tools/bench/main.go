// Bench compares the rate limiter, by both front ends, with Kong's bundled one on the kong on PATH.
// docs/performance.md has the method. It needs Linux, wrk and redis-server, uses only loopback, and
// leaves nothing running.
//
// A missed target is reported, and is no error. A response with the wrong status is one.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log"
	"os/exec"
	"slices"
	"strings"
	"time"

	"rate-limiting-go/test/harness"
)

type options struct {
	limiters  []limiter
	modes     []mode
	scenarios []scenario
	commit    string
	heats     int
	rounds    int
	duration  time.Duration
	keep      time.Duration
	chart     string
	write     bool
}

func main() {
	log.SetFlags(0)
	opts := options{limiters: limiters, modes: modes, scenarios: scenarios}
	subsetFlag(&opts.limiters, "contestants", func(l limiter) string { return string(l) })
	subsetFlag(&opts.modes, "modes", func(m mode) string { return string(m) })
	subsetFlag(&opts.scenarios, "scenarios", func(s scenario) string { return s.name })
	flag.StringVar(&opts.commit, "release", harness.Release020, "the `commit` that runs as the contestant release")
	flag.IntVar(&opts.heats, "heats", 0, "times that each scenario starts new processes (default 4 to 18, by scenario)")
	flag.IntVar(&opts.rounds, "rounds", 1, "runs of each contestant in a heat")
	flag.DurationVar(&opts.duration, "duration", 2*time.Second, "the length of a run")
	flag.DurationVar(&opts.keep, "keep", 0, "keep each heat up this long for profiling, and print its URLs and pids")
	flag.StringVar(&opts.chart, "chart", "", "write the chart to this SVG `file`")
	flag.BoolVar(&opts.write, "write", false, "replace the results and the chart in "+pageFile)
	flag.Parse()
	opts.narrow()
	if err := errors.Join(opts.check(flag.Args()), needs("kong"), needs("wrk")); err != nil {
		log.Fatal("bench: ", err)
	}
	if err := run(opts); err != nil {
		log.Fatal("bench: ", err)
	}
}

// subsetFlag defines a flag that narrows *list to the items that it names.
func subsetFlag[T any](list *[]T, flagName string, name func(T) string) {
	all := *list
	var known []string
	for _, item := range all {
		known = append(known, name(item))
	}
	flag.Func(flagName, "comma-separated `names` (default "+strings.Join(known, ",")+")", func(value string) error {
		wanted := strings.Split(value, ",")
		for _, w := range wanted {
			if !slices.Contains(known, w) {
				return fmt.Errorf("there is no %q", w)
			}
		}
		*list = slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !slices.Contains(wanted, name(item)) })
		return nil
	})
}

// narrow drops the scenarios in which none of the chosen contestants takes part.
func (o *options) narrow() {
	o.scenarios = slices.DeleteFunc(slices.Clone(o.scenarios), func(s scenario) bool {
		return contestantsOf(s, o.limiters, o.modes) == nil
	})
}

func (o *options) check(args []string) error {
	switch {
	case len(args) > 0:
		return fmt.Errorf("unexpected argument %q; see -help", args[0])
	case o.heats < 0 || o.rounds < 1:
		return errors.New("-heats and -rounds must be positive")
	case o.duration < 200*time.Millisecond:
		return errors.New("-duration must be at least 200ms")
	case len(o.scenarios) == 0:
		return errors.New("none of these -contestants and -modes takes part in these -scenarios")
	}
	return nil
}

func needs(program string) error {
	_, err := exec.LookPath(program)
	return err
}

func run(opts options) error {
	var found report
	for _, s := range opts.scenarios {
		if err := found.measure(s, opts); err != nil {
			return err
		}
	}
	return found.present(opts)
}

// measure adds a scenario to the report.
func (r *report) measure(s scenario, opts options) error {
	race := race{
		scenario:    s,
		contestants: contestantsOf(s, opts.limiters, opts.modes),
		samples:     map[contestant][]sample{},
	}
	heats := cmp.Or(opts.heats, s.heats)
	for heat := 0; heat < heats && len(race.entrants(heat)) > 0; heat++ {
		log.Printf("%s: heat %d of %d", s.title, heat+1, heats)
		harness.AvoidEdge(24*time.Hour, 5*time.Minute) // at midnight UTC, keys that should be refused start afresh
		rig, err := startRig(s, race.entrants(heat), opts.commit)
		if err != nil {
			return err
		}
		err = rig.runHeat(&race, opts.rounds, opts.duration)
		if err == nil {
			r.setting, err = rig.setting()
		}
		if err == nil && opts.keep > 0 {
			rig.hold(opts.keep)
		}
		err = errors.Join(err, rig.close())
		if err != nil {
			return err
		}
	}
	r.races = append(r.races, race)
	fmt.Print("\n", race.markdown())
	return nil
}

// present prints the summary, and writes the files that were asked for.
func (r report) present(opts options) (err error) {
	fmt.Print(r.summary())
	if opts.chart != "" {
		err = r.chart().Write(opts.chart)
	}
	if opts.write {
		err = errors.Join(err, r.publish())
	}
	return err
}
