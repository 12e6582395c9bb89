package redisconn

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// maxCommandWork bounds one run of a batch script to about a millisecond, during which Redis serves nobody else.
const maxCommandWork = 512

// A pipeline is the calls that go to Redis in one write. A sender reuses its pipeline, jobs and commands included, so
// that a call allocates little but its reply.
type pipeline struct {
	client   *Client
	jobs     []*job
	work     int // of the jobs
	commands []*command
	open     map[batchKey]*command // the commands that further jobs may join
	cmders   []redis.Cmder
}

// A job is the pipeline's own copy of a call, since the caller may give up and reuse the Call while the pipeline is
// in flight.
type job struct {
	script     *Script
	keys, args []string
	repeatMark string // until it has been appended
	work       int
	waiter     *waiter

	alone      bool // it gets a command of its own
	reply      string
	err        *Error
	mayHaveRun bool // in this try or an earlier one
}

// Jobs with the same batchKey can share a command.
type batchKey struct {
	script *Script
	tag    string // the keys' hash tag, where that matters
}

// A roundTrip is the timing of a pipeline.
type roundTrip struct {
	sentAt    time.Time
	took      time.Duration // the last try
	connected bool          // that try may include a new connection's handshake
}

// extend adds an element to a list, and returns it. It is the one that the list had there before, if any.
func extend[T any](list *[]*T) *T {
	n := len(*list)
	*list = slices.Grow(*list, 1)[:n+1]
	if (*list)[n] == nil {
		(*list)[n] = new(T)
	}
	return (*list)[n]
}

func (p *pipeline) add(call *Call) *job {
	j := extend(&p.jobs)
	*j = job{
		script:     call.Script,
		keys:       append(j.keys[:0], call.Keys...),
		args:       append(j.args[:0], call.Args...),
		repeatMark: call.RepeatMark,
		work:       call.work(),
		alone:      !call.Script.batched,
		mayHaveRun: call.Sent,
	}
	p.work += j.work
	return j
}

// isLight reports whether the pipeline had less than lightWork before its last job, so that it could not be lighter.
func (p *pipeline) isLight() bool { return p.work-p.jobs[len(p.jobs)-1].work < lightWork }

func (p *pipeline) reset() {
	for _, j := range p.jobs {
		clear(j.keys)
		clear(j.args)
		j.waiter = nil
	}
	p.jobs = p.jobs[:0]
	p.work = 0
}

// run gives each job its reply or error. Routine failures get another try: there are enough tries to use up each open
// connection and then a new one.
func (p *pipeline) run(timeout time.Duration) roundTrip {
	c := p.client
	trip := roundTrip{sentAt: time.Now()}
	ctx, cancel := context.WithDeadline(c.ctx, trip.sentAt.Add(timeout))
	defer cancel()

	pending := p.jobs
	for retries := 0; len(pending) > 0; {
		dials, start := c.dials.Load(), time.Now()
		p.exec(ctx, pending, retries > 0)
		trip.took = time.Since(start)
		trip.connected = c.dials.Load() != dials
		c.observer.RoundTrip(trip.took)
		p.countCalls(pending)

		pending = p.splitRefused()
		if retries < maxPipelines {
			routine := routineFailures(p.jobs)
			if len(routine) > 0 {
				retries++
			}
			pending = append(pending, routine...)
		}
	}
	return trip
}

func routineFailures(jobs []*job) (failed []*job) {
	for _, j := range jobs {
		if j.err != nil && j.err.Cause.mayBeRoutine() {
			failed = append(failed, j)
		}
	}
	return failed
}

// splitRefused returns the jobs of each shared command that Redis has refused for the sake of some of its keys, and
// has them sent alone. So a key that an ACL forbids, or that is on the move, fails only its own call.
func (p *pipeline) splitRefused() (refused []*job) {
	for _, cmd := range p.commands {
		if len(cmd.jobs) == 1 || cmd.err == nil || cmd.err.scope != scopeCall {
			continue
		}
		if cmd.err.Cause == CauseCluster { // a sharded server, though the options do not say so
			p.client.batchByTag.Store(true)
		}
		for _, j := range cmd.jobs {
			j.alone = true
		}
		refused = append(refused, cmd.jobs...)
	}
	return refused
}

// exec sends the jobs once. It names each script by its digest or, if Redis may have lost the script, sends its source.
func (p *pipeline) exec(ctx context.Context, jobs []*job, withSource bool) {
	p.group(jobs)
	p.cmders = p.cmders[:0]
	for _, cmd := range p.commands {
		p.cmders = append(p.cmders, cmd.build(ctx, withSource))
	}
	pipe := p.client.redis.Pipeline()
	_ = pipe.BatchProcess(ctx, p.cmders...) // this only appends
	_, _ = pipe.Exec(ctx)                   // each command has its own error
	for _, cmd := range p.commands {
		cmd.distribute(p.client)
		if cmd.err != nil && cmd.err.Outage() {
			p.client.reconnects.Add(1)
		}
	}
	if slices.ContainsFunc(jobs, (*job).mayHaveMetFormerPrimary) {
		p.client.retireConnections()
	}
}

// mayHaveMetFormerPrimary reports whether the job failed as it does on a server that a failover has left behind.
func (j *job) mayHaveMetFormerPrimary() bool {
	return j.err != nil && (j.err.Cause == CauseReadOnly || j.err.Cause == CauseLoading)
}

// group makes the commands for some jobs.
func (p *pipeline) group(jobs []*job) {
	if p.open == nil {
		p.open = map[batchKey]*command{}
	}
	clear(p.open)
	p.commands = p.commands[:0]
	byTag := p.client.batchByTag.Load()
	for _, j := range jobs {
		key := batchKey{script: j.script}
		if byTag {
			key.tag = hashTag(j.keys[0])
		}
		cmd := p.open[key]
		if j.alone || cmd == nil || cmd.work+j.work > maxCommandWork {
			cmd = extend(&p.commands)
			cmd.jobs = cmd.jobs[:0]
			cmd.work = 0
		}
		if !j.alone {
			p.open[key] = cmd
		}
		cmd.jobs = append(cmd.jobs, j)
		cmd.work += j.work
	}
}

// hashTag returns the part of a key that says which shard holds it.
func hashTag(key string) string {
	_, rest, _ := strings.Cut(key, "{")
	tag, _, closed := strings.Cut(rest, "}")
	if !closed || tag == "" {
		return key
	}
	return tag
}

// countCalls tells the observer of the jobs that Redis was asked to run, in one report for each row of the same script.
func (p *pipeline) countCalls(jobs []*job) {
	n := 0
	for i, j := range jobs {
		if j.err == nil || j.err.Cause != causeNoScript {
			n++
		}
		endsRow := i == len(jobs)-1 || jobs[i+1].script != j.script
		if endsRow && n > 0 {
			p.client.observer.Called(j.script.name, n)
			n = 0
		}
	}
}
