// Package importer carries the counts that Kong's bundled rate-limiting and response-ratelimiting keep
// in Redis into the instances that have replaced them. It leaves the old keys as they are.
package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/migrate"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/plugin/ratelimit/config"
)

// A Report says what was imported. It holds no identifier, as that may be a client's secret.
type Report struct {
	Counters  int64    `json:"counters"`  // of running periods that were carried over, now or before
	Added     int64    `json:"added"`     // requests, or units of cost, that this run added
	Unmatched int64    `json:"unmatched"` // counters of running periods that no instance takes over
	Limits    []*Limit `json:"limits"`
	Skipped   []string `json:"skipped"` // the instances that cannot take counts, and why

	limits map[[2]string]*Limit
}

// A Limit is what one main limit or rule received.
type Limit struct {
	Namespace string `json:"namespace"`
	Rule      string `json:"rule,omitempty"`
	Counters  int64  `json:"counters"`
	Added     int64  `json:"added"`
}

// NewReport returns an empty report.
func NewReport() *Report {
	return &Report{Limits: []*Limit{}, Skipped: []string{}, limits: map[[2]string]*Limit{}}
}

func (r *Report) limit(namespace, rule string) *Limit {
	name := [2]string{namespace, rule}
	if r.limits[name] == nil {
		r.limits[name] = &Limit{Namespace: namespace, Rule: rule}
	}
	return r.limits[name]
}

// A Job is an import into the instances that count in one Redis.
type Job struct {
	From, To  *redisconn.Client // usually the same
	KeyPrefix string
	Instances []*gateway.Instance

	// Kong has the entities behind the ids in the old counters. Before the switch it lacks Instances.
	Kong *gateway.Gateway
}

// pageSize keys are read at once, which keeps Redis for about a millisecond.
const pageSize = 1000

// Run imports, and adds to report. Running it again adds only what the old plugins have counted
// since. After an error it is safe to run again too.
func (j Job) Run(ctx context.Context, report *Report) error {
	entities, err := readDirectory(ctx, j.Kong)
	if err != nil {
		return err
	}
	all := &successors{
		directory: entities,
		dbless:    j.Kong.DBLess,
		byOwner:   map[owner][]*successor{},
		seen:      map[string]bool{},
	}
	for _, in := range j.Instances {
		if reason := j.obstacle(in); reason != "" {
			report.Skipped = append(report.Skipped, fmt.Sprintf("%s (%s) %s", in.Where, in.Label, reason))
		} else if in.Name == config.Name {
			all.add(in, report)
		}
	}
	now, err := j.From.Redis().Time(ctx).Result() // To may be a proxy that has no TIME
	if err != nil {
		return fmt.Errorf("reading the old plugin's Redis: %w", err)
	}

	store := redisstore.New(j.To, redisstore.Options{Prefix: j.KeyPrefix})
	run := &run{successors: all, report: report, now: now, store: store}
	err = redisstore.EachPrimary(ctx, j.From, run.importServer)
	slices.SortFunc(report.Limits, func(a, b *Limit) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Rule, b.Rule))
	})
	return err
}

// obstacle says why an instance's counters cannot be named, or returns "".
func (j Job) obstacle(in *gateway.Instance) string {
	switch err := in.RequireLimits(); {
	case err != nil:
		return "was skipped: " + err.Error()
	case in.Entity == nil: // it is running, so Kong has told its ids
	case in.Scope.Resource != "":
		return "is attached by other resources: apply it, and then import with --admin and no --file"
	case in.AssumedNamespace && (!j.Kong.Live || !j.Kong.DBLess):
		return "has no namespace, so its counters go by an id that Kong picks: " +
			"give it one, or apply it and then import with --admin and no --file"
	}
	return ""
}

// A run is a job in progress. A Cluster's primaries take turns at it.
type run struct {
	sync.Mutex
	*successors
	report *Report
	now    time.Time
	store  *redisstore.Backend
}

func (r *run) importServer(ctx context.Context, server *redis.Client) error {
	var cursor uint64
	for {
		names, next, err := server.Scan(ctx, cursor, keyPattern, pageSize).Result()
		if err != nil {
			return fmt.Errorf("listing the old plugin's counters: %w", err)
		}
		err = r.importPage(ctx, server, names)
		if err != nil || next == 0 {
			return err
		}
		cursor = next
	}
}

// A source is a counter of the old plugin, and where its count goes.
type source struct {
	name  string
	count *redis.StringCmd
	to    []destination
}

// readSources reads those of the named counters that are running and have a successor.
func (r *run) readSources(ctx context.Context, server *redis.Client, names []string) []source {
	var sources []source
	pipe := server.Pipeline()
	for _, name := range names {
		k, running := parseKey(name, r.now)
		if !running {
			continue
		}
		to := r.destinations(k)
		if len(to) == 0 {
			r.report.Unmatched++
			continue
		}
		sources = append(sources, source{name: name, count: pipe.Get(ctx, name), to: to})
	}
	_, _ = pipe.Exec(ctx) // each command has its own error
	return sources
}

func (r *run) importPage(ctx context.Context, server *redis.Client, names []string) error {
	r.Lock()
	defer r.Unlock()
	var imports []redisstore.Import
	var summaries []*Limit
	for _, s := range r.readSources(ctx, server, names) {
		text, err := s.count.Result()
		if errors.Is(err, redis.Nil) { // it has just expired
			continue
		}
		if err != nil {
			return fmt.Errorf("reading a counter of the old plugin: %w", err)
		}
		total, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			r.report.Unmatched++
			continue
		}
		r.report.Counters++
		for _, to := range s.to {
			imports = append(imports, redisstore.Import{
				Check:   to.check,
				Source:  s.name,
				At:      r.now,
				Total:   total,
				AtLeast: strings.HasPrefix(to.namespace, migrate.ShadowPrefix),
			})
			summaries = append(summaries, to.summary)
		}
	}
	err := r.store.Import(ctx, imports)
	for i, summary := range summaries {
		if summary.Counters == 0 {
			r.report.Limits = append(r.report.Limits, summary)
		}
		summary.Counters++
		summary.Added += imports[i].Added
		r.report.Added += imports[i].Added
	}
	return err
}
