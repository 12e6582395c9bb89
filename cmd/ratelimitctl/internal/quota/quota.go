// Package quota reads and changes what clients have used, in Redis: one client's counters to inspect,
// reset or add to, and everybody's for a bill.
//
// A client's own counters are those of its identity, alone or combined with a route, service or path.
// A counter that combines it with anything else, such as an address with a consumer, may be another
// client's too, so it is left out unless every such part is named.
package quota

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
)

var errClusterNode = errors.New("it is one node of a Cluster: pass --cluster, or list it under redis.cluster_nodes")

// A Server is a Redis, and the instances that are known to count in it.
type Server struct {
	redisconn.Options
	Instances []*gateway.Instance
}

// A Query says where to look for whose counters.
type Query struct {
	Client    Client
	Directory *Directory
	Servers   []Server
	KeyPrefix string
	Namespace string   // empty for all
	Rules     []string // of Namespace, where Redis cannot be searched for them
}

// Open connects to a Redis, and makes sure that it answers and holds all the keys. The caller closes it.
func Open(ctx context.Context, opts redisconn.Options) (*redisconn.Client, error) {
	client := redisconn.New(opts, nil)
	err := client.Redis().Ping(ctx).Err()
	if err != nil {
		err = fmt.Errorf("%w\nFor advice, run 'ratelimitctl doctor --only redis' with the same Redis", err)
	} else if !opts.Sharded() && client.Redis().InfoMap(ctx, "cluster").Item("Cluster", "cluster_enabled") == "1" {
		err = errClusterNode // it would answer a search with its own share of the keys, and no error
	}
	if err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

// A session is the connection to one server.
type session struct {
	Server
	*redisstore.Backend
}

// connect calls use with a session on each server.
func (q Query) connect(ctx context.Context, use func([]session) error) error {
	var sessions []session
	for _, server := range q.Servers {
		client, err := Open(ctx, server.Options)
		if err != nil {
			return server.blame(err)
		}
		defer client.Close()
		sessions = append(sessions, session{server, redisstore.New(client, redisstore.Options{Prefix: q.KeyPrefix})})
	}
	return use(sessions)
}

func (s Server) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("on Redis at %s: %w", s.Options, err)
}

// Inspect reports on each limit that applies to the client, without using any quota.
func Inspect(ctx context.Context, q Query) (r *Report, err error) {
	err = q.survey(ctx, func(s *survey) error {
		r = s.report
		for _, c := range s.counters {
			if limit := s.describe(ctx, c); c.inUse() {
				r.Limits = append(r.Limits, limit)
				r.Refused = r.Refused || slices.ContainsFunc(limit.Windows, Window.Refuses)
			}
		}
		r.Unchecked = append(r.Unchecked, s.unchecked()...)
		s.explainAbsence()
		return nil
	})
	return r, err
}

// Reset clears the client's own counters, grants and bans. Even with an error, the report holds those
// that it cleared.
func Reset(ctx context.Context, q Query) (*Report, error) {
	r := &Report{}
	return r, q.survey(ctx, func(s *survey) (err error) {
		defer func() { *r = *s.report }()
		for _, c := range s.counters {
			if !c.own {
				if c.inUse() {
					s.report.note("The counter of %s is shared with other clients, so it was kept. To clear it, name it alone.", s.Directory.describe(split(c.Key)))
				}
				continue
			}
			if c.decision, err = c.session.Reset(ctx, c.Key); err != nil {
				return c.session.blame(err)
			}
			if c.stored, c.stale = nil, nil; len(c.decision.Windows) > 0 {
				s.report.Limits = append(s.report.Limits, s.describe(ctx, c))
			}
		}
		s.explainAbsence()
		return nil
	})
}

// explainAbsence says why a report without limits may have none.
func (s *survey) explainAbsence() {
	if len(s.report.Limits) > 0 {
		return
	}
	for _, p := range s.Client.parts {
		if p.hint != "" {
			s.report.note("%s", p.hint)
		}
	}
	var searched []string
	for _, server := range s.Servers {
		searched = append(searched, fmt.Sprintf("database %d of %s", server.Database, server.Options))
	}
	s.report.note("The client may have been idle for longer than its windows, or be counted by another identifier.")
	s.report.note("This looked under the prefix %q in %s. The plugin may count elsewhere, or with strategy: local.", s.KeyPrefix, strings.Join(searched, " and "))
}
