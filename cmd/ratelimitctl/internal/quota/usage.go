package quota

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/redisstore"
)

// A Row is what one client has used in one window.
type Row struct {
	Client     string    `json:"client"` // Identity, with the names that are known in place of ids
	Identifier string    `json:"identifier"`
	Identity   string    `json:"identity"`
	Namespace  string    `json:"namespace"`
	Rule       string    `json:"rule"`
	Window     int64     `json:"window"`
	Type       string    `json:"window_type"`
	Start      time.Time `json:"start,omitzero"` // a log or a bucket has no start and no end
	End        time.Time `json:"end,omitzero"`
	Limit      int64     `json:"limit"` // the one last applied, with any grants
	Used       int64     `json:"used"`
}

// A Scan says which windows to read.
type Scan struct {
	Window   time.Duration           // 0 for all
	Progress func(seen, total int64) // of the keys on one server; may be nil
}

// Usage visits a row for each window of each client, or of the query's client if it has one, in no set
// order. With previous, the rows are those of the period before, for the clients that used any of it.
func Usage(ctx context.Context, q Query, scan Scan, previous bool, visit func(*Row) error) error {
	names := &consumerNames{Directory: q.Directory}
	var row Row
	return q.scan(ctx, scan, func(key limiter.Key, windows []redisstore.WindowUsage) error {
		client := ""
		for _, w := range windows {
			period := w.Current
			if previous {
				period = w.Previous
			} else if period.End.IsZero() {
				period.Used, period.Limit = w.Used, w.Limit
			}
			if previous && period.Used == 0 {
				continue
			}
			if client == "" {
				if client = q.Directory.client(key, func(id string) string { return names.of(ctx, id) }); names.err != nil {
					return names.err
				}
			}
			row = Row{client, key.Kind, key.Value, key.Namespace, key.Rule, seconds(w.Size), w.Algorithm.String(), period.Start.UTC(), period.End.UTC(), period.Limit, period.Used}
			if err := visit(&row); err != nil {
				return err
			}
		}
		return nil
	})
}

// scan visits each key that the query names, with the windows that the scan names.
func (q Query) scan(ctx context.Context, scan Scan, visit func(limiter.Key, []redisstore.WindowUsage) error) error {
	if i := slices.IndexFunc(q.Servers, func(s Server) bool { return s.Proxied }); i >= 0 {
		return q.Servers[i].blame(errors.New("a proxy cannot list keys: name each server behind it with --redis, one run at a time"))
	}
	var wanted map[limiter.Key]bool // nil for all
	if len(q.Client.parts) > 0 {
		wanted = map[limiter.Key]bool{}
		if err := q.survey(ctx, func(s *survey) error {
			for _, c := range s.counters {
				wanted[c.Key] = c.paysFor()
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return q.connect(ctx, func(sessions []session) error {
		for _, s := range sessions {
			var failure error // of visit, which is not Redis's
			err := s.Scan(ctx, redisstore.ScanOptions{Namespace: q.Namespace, Progress: scan.Progress}, func(u *redisstore.Usage) error {
				if u.Key.Namespace != ProbeNamespace && (wanted == nil || wanted[u.Key]) && (len(q.Rules) == 0 || slices.Contains(q.Rules, u.Key.Rule)) {
					failure = visit(u.Key, slices.DeleteFunc(u.Windows, func(w redisstore.WindowUsage) bool { return scan.Window != 0 && w.Size != scan.Window }))
				}
				return failure
			})
			if err != nil {
				return cmp.Or(failure, s.blame(err))
			}
		}
		return nil
	})
}

// ProbeNamespace holds the keys that doctor writes. They are no client's.
const ProbeNamespace = "ratelimitctl-doctor"

// client spells a key's identity with names in place of ids.
func (d *Directory) client(key limiter.Key, consumer func(id string) string) string {
	if key.Kind == "consumer" { // by far the most common
		return consumer(key.Value)
	}
	var names []string
	for _, who := range split(key) {
		if who.Kind == "consumer" {
			names = append(names, consumer(who.Value))
		} else {
			names = append(names, d.name(who))
		}
	}
	return strings.Join(names, ", ")
}

// consumerNames lists all consumers once, when the first is asked for.
type consumerNames struct {
	*Directory
	byID map[uuid.UUID]string
	err  error
}

func (n *consumerNames) of(ctx context.Context, id string) string {
	if n.byID == nil {
		n.byID = map[uuid.UUID]string{}
		add := func(e gateway.Entity) {
			if id, err := uuid.Parse(e.ID); err == nil {
				n.byID[id] = e.Label()
			}
		}
		n.err = n.blame(n.Entities.Each(ctx, gateway.Consumers, add))
	}
	if parsed, err := uuid.Parse(id); err == nil {
		return cmp.Or(n.byID[parsed], id)
	}
	return id
}
