package main

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

//go:embed load.lua
var loadScript []byte

// A sample is one run of wrk, or one burst. load.lua writes the exported fields.
type sample struct {
	Requests float64
	Micros   float64 // the run's length
	P50, P99 float64 // in microseconds
	Wrong    int     // responses with another status than the scenario's
	Broken   int     // socket errors and timeouts

	used     usage
	admitted float64 // of a burst
}

// A usage is work done by the processes of a rig.
type usage struct {
	scripts                      float64 // that Redis ran
	kongCPU, serverCPU, redisCPU float64 // in seconds
}

func (s sample) throughput() float64 { return s.Requests / s.Micros * 1e6 }
func (s sample) p50() float64        { return s.P50 / 1e3 }
func (s sample) p99() float64        { return s.P99 / 1e3 }
func (s sample) scripts() float64    { return s.used.scripts / s.Requests }
func (s sample) kongCPU() float64    { return s.used.kongCPU * 1e6 / s.Requests }
func (s sample) serverCPU() float64  { return s.used.serverCPU * 1e6 / s.Requests }
func (s sample) redisCPU() float64   { return s.used.redisCPU * 1e6 / s.Requests }

func (r *rig) wrkArgs(c contestant, d time.Duration) []string {
	s := r.scenario
	return strings.Fields(fmt.Sprintf("-t1 -c%d -d%.0fs -s %s %s -- %s %d %d %d %s",
		s.connections, d.Seconds(), r.script, r.node(c).URL+apiPath, c, s.statusOf(c), s.keys, r.runs, r.bodyFile))
}

// wrk loads the contestant for d, and decodes the JSON that load.lua ends with.
func (r *rig) wrk(c contestant, d time.Duration) (s sample, err error) {
	// wrk takes only whole seconds, but it also stops and reports when it is interrupted.
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	cmd := exec.CommandContext(ctx, "wrk", r.wrkArgs(c, d+5*time.Second)...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	out, err := cmd.CombinedOutput()
	if errors.Is(err, context.DeadlineExceeded) {
		err = nil
	}
	if err == nil {
		err = json.Unmarshal(out[max(bytes.LastIndexByte(out, '{'), 0):], &s)
	}
	if err != nil {
		return s, fmt.Errorf("wrk: %w\n%s", err, out)
	}
	return s, nil
}

// sample loads the contestant for d, and fails unless every response had the scenario's status.
func (r *rig) sample(c contestant, d time.Duration) (sample, error) {
	before, errBefore := r.usage(c)
	s, errWrk := r.wrk(c, d)
	after, errAfter := r.usage(c)
	switch err := errors.Join(errBefore, errWrk, errAfter); {
	case err != nil:
		return s, err
	case s.Requests == 0:
		return s, errors.New("no request was answered")
	case s.Broken > 0:
		return s, fmt.Errorf("%d socket errors or timeouts", s.Broken)
	case s.Wrong > 0:
		return s, fmt.Errorf("%d of %.0f responses were not %d", s.Wrong, s.Requests, r.scenario.statusOf(c))
	}
	s.used = usage{
		scripts:   after.scripts - before.scripts,
		kongCPU:   after.kongCPU - before.kongCPU,
		serverCPU: after.serverCPU - before.serverCPU,
		redisCPU:  after.redisCPU - before.redisCPU,
	}
	return s, nil
}

// usage returns the totals of the processes that serve c, since they started.
func (r *rig) usage(c contestant) (u usage, err error) {
	if c.usesRedis() {
		info, err := r.redis[c.limiter].Client().InfoMap(context.Background(), "everything").Result()
		if err != nil {
			return u, err
		}
		u.scripts, u.redisCPU = redisUsage(info)
	}
	var errKong, errServer error
	u.kongCPU, errKong = cpuTime(r.kong(c).workers...)
	u.serverCPU, errServer = cpuTime(r.node(c).Limiter.PID())
	return u, errors.Join(errKong, errServer)
}

// cpuTime returns the seconds for which these processes have run.
func cpuTime(pids ...int) (seconds float64, err error) {
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return 0, err
		}
		stat, err := process.Stat()
		if err != nil {
			return 0, err
		}
		seconds += stat.CPUTime()
	}
	return seconds, nil
}

// redisUsage reads the answer to INFO, which leaves out a command that has never been called.
func redisUsage(info map[string]map[string]string) (scripts, cpu float64) {
	read := func(section, field, format string) (value float64) {
		_, _ = fmt.Sscanf(info[section][field], format, &value)
		return value
	}
	return read("Commandstats", "cmdstat_eval", "calls=%f,") + read("Commandstats", "cmdstat_evalsha", "calls=%f,"),
		read("CPU", "used_cpu_sys", "%f") + read("CPU", "used_cpu_user", "%f")
}
