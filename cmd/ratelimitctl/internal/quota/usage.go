package quota

import (
	"cmp"
	"context"
	"slices"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/redisstore"
)

// A Row is what one client has used in one period of one window.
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
	Overage    int64     `json:"overage"`            // the part of Used that was past Limit
	Currency   string    `json:"currency,omitempty"` // if set, the three amounts are millionths of it
}

// A UsagePage is a part of what [Deployment.Usage] visits.
type UsagePage struct {
	Rows    []Row   `json:"usage"`
	Missing Missing `json:"missing"`
	Next    string  `json:"next,omitempty"` // the cursor of the next page; empty after the last
}

// Usage visits a row for each window of each client, in no set order. A past period has rows only for the
// clients that used any of it. The row is valid only during the call.
func (d *Deployment) Usage(ctx context.Context, q Query, period Period, visit func(*Row) error) (Missing, error) {
	b, err := newBill(ctx, d.current, &q, period, visit)
	if err != nil {
		return nil, err
	}
	consumers := &allConsumers{directory: b.kong}
	if b.account == nil {
		b.consumerName = func(id string) string { return consumers.name(ctx, id) }
	}
	err = b.all(ctx, b.scanOptions(), func(u *limiter.Usage) error {
		return cmp.Or(b.add(u), kongFailed(consumers.err))
	})
	if err == nil && b.rows == 0 {
		b.explainNoRows()
	}
	return b.missing.sentences(), err
}

// UsagePage is [Deployment.Usage] a page at a time.
func (d *Deployment) UsagePage(ctx context.Context, q Query, period Period, page Page) (*UsagePage, error) {
	result := &UsagePage{Rows: []Row{}}
	b, err := newBill(ctx, d.recent, &q, period, func(row *Row) error {
		result.Rows = append(result.Rows, *row)
		return nil
	})
	if err != nil {
		return nil, err
	}
	result.Next, err = b.page(ctx, b.scanOptions(), page, b.add)
	if err != nil {
		return nil, err
	}
	if b.rows == 0 && page.Cursor == "" && result.Next == "" {
		b.explainNoRows()
	}
	result.Missing = b.missing.sentences()
	return result, nil
}

// A bill turns keys into rows, and notes which rows it cannot give.
type bill struct {
	*listing
	period       Period
	visit        func(*Row) error
	consumerName func(id string) string
	currencyOf   currencyLookup

	row     Row
	rows    int
	periods []limiter.Period
	limitIn map[limitName]configured
	lacks   map[lackedRows]bool
}

type limitName struct{ namespace, rule string }

// lackedRows are the rows of one window of one limit.
type lackedRows struct {
	limitName
	size   time.Duration
	reason string
}

func newBill(ctx context.Context, from source, q *Query, period Period, visit func(*Row) error) (*bill, error) {
	l, err := list(ctx, from, q)
	if err != nil {
		return nil, err
	}
	b := &bill{
		listing:      l,
		period:       period,
		visit:        visit,
		consumerName: l.lookUpConsumer(ctx),
		currencyOf:   l.lookUpCurrency(ctx),
		limitIn:      map[limitName]configured{},
		lacks:        map[lackedRows]bool{},
	}
	b.checkConfig()
	if period.isDate() {
		return b, b.checkDate(ctx)
	}
	return b, nil
}

// aheadOfUTC is how far the earliest time zone is.
const aheadOfUTC = 14 * time.Hour

// checkDate compares the period with Redis's clock, which the counters follow.
func (b *bill) checkDate(ctx context.Context) error {
	now, err := b.connections[0].Client.Redis().Time(ctx).Result()
	if err != nil { // a proxy may not tell it, and is scanned all the same
		now = time.Now()
	}
	if b.period.from.After(now.Add(aheadOfUTC)) {
		return invalid("period", "that period has not begun")
	}
	size := cmp.Or(b.query.Window, b.period.size)
	if size >= limiter.Day && addPeriods(b.period.from, size, limiter.MaxHistory+1).Before(now) {
		b.missing.add("Redis keeps the last %d periods, so it may lack older rows.", limiter.MaxHistory)
	}
	return nil
}

func (b *bill) scanOptions() redisstore.ScanOptions {
	if b.period.isDate() && b.period.size <= limiter.Month && b.query.Window <= limiter.Month {
		return redisstore.ScanOptions{At: b.period.until}
	}
	return redisstore.ScanOptions{}
}

// covers reports whether the list is about windows of this size. A month is about monthly windows, unless
// the query names others.
func (b *bill) covers(w limiter.Window) bool {
	size := cmp.Or(b.query.Window, b.period.size)
	return size == 0 || w.Size == size
}

// keepsPeriod reports whether windows of this kind can tell what was used in the bill's period.
func (b *bill) keepsPeriod(w limiter.Window) bool {
	return b.period.isPresent() || w.Algorithm == limiter.Calendar ||
		b.period.previous && w.Algorithm == limiter.Sliding
}

// checkConfig notes the limits whose rows Redis cannot have. Their keys may have expired, so a scan would
// not notice.
func (b *bill) checkConfig() {
	for _, l := range b.limits() {
		for _, w := range l.AllWindows() {
			switch {
			case !b.covers(w):
			case b.countsIn[l.instance] == nil:
				b.missing.about(l, inMemory)
			case !b.keepsPeriod(w):
				b.lackPast(limiter.Key{Namespace: l.instance.Namespace(), Rule: l.Name}, w)
			}
		}
	}
}

// lackPast notes a window that forgets its past. A limit per second or per hour paces requests and is no
// bill's business, so it counts only if the query asks for it.
func (b *bill) lackPast(key limiter.Key, w limiter.Window) {
	if w.Size >= limiter.Day || b.query.Window != 0 {
		b.lack(key, w, "a "+w.Algorithm.String()+" window does not keep that period. A limit with a period does")
	}
}

func (b *bill) lack(key limiter.Key, w limiter.Window, reason string) {
	rows := lackedRows{limitName: limitName{namespace: key.Namespace, rule: key.Rule}, size: w.Size, reason: reason}
	if b.lacks[rows] {
		return
	}
	b.lacks[rows] = true
	limit := "the main limit"
	if key.Rule != "" {
		limit = "the rule " + key.Rule
	}
	b.missing.add("The rows of %s in namespace %s, per %s, are incomplete: %s.",
		limit, key.Namespace, WindowName(seconds(w.Size)), reason)
}

// explainNoRows keeps an empty list from passing for "nobody used anything" when no limit could have rows.
func (b *bill) explainNoRows() {
	couldHaveRows := func(l configured) bool {
		return slices.ContainsFunc(l.AllWindows(), func(w limiter.Window) bool {
			return b.covers(w) && b.keepsPeriod(w)
		})
	}
	if b.hasConfig && len(b.missing.texts) == 0 && !slices.ContainsFunc(b.limits(), couldHaveRows) {
		b.missing.add("%s has no such limit, or none that keeps that period.", b.kong.Source)
	}
}

func (b *bill) add(u *limiter.Usage) error {
	limit := b.limitAt(u.Key)
	currency, err := b.currencyOf(u.Key, limit)
	if err != nil {
		return err
	}
	for i := range u.Windows {
		w := &u.Windows[i]
		if !b.covers(w.Window) {
			continue
		}
		for _, period := range b.periodsOf(u.Key, w) {
			if limit.isDryRun() && period.Used >= period.Limit && period.Overage == 0 {
				b.lack(u.Key, w.Window, "a dry run stops counting at its limit. With overage: -1 it would go on")
			}
			b.row = Row{
				Client:     b.name(u.Key, cmp.Or(period.Name, u.Name), b.consumerName),
				Identifier: u.Key.Kind,
				Identity:   u.Key.Value,
				Namespace:  u.Key.Namespace,
				Rule:       u.Key.Rule,
				Window:     seconds(w.Size),
				Type:       w.Algorithm.String(),
				Start:      period.Start.UTC(),
				End:        period.End.UTC(),
				Limit:      period.Limit,
				Used:       period.Used,
				Overage:    period.Overage,
				Currency:   currency,
			}
			b.rows++
			err := b.visit(&b.row)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *bill) limitAt(key limiter.Key) configured {
	name := limitName{namespace: key.Namespace, rule: key.Rule}
	limit, known := b.limitIn[name]
	if !known {
		limit = b.limitOf(key)
		b.limitIn[name] = limit
	}
	return limit
}

// periodsOf returns the periods of a window that have a row. They are valid until the next call.
func (b *bill) periodsOf(key limiter.Key, w *limiter.WindowUsage) []limiter.Period {
	b.periods = b.periods[:0]
	switch {
	case !b.keepsPeriod(w.Window):
		b.lackPast(key, w.Window)
	case b.period.isPresent() && w.Current.End.IsZero():
		b.periods = append(b.periods, limiter.Period{Used: w.Used, Limit: w.Limit})
	case b.period.isPresent():
		b.periods = append(b.periods, w.Current)
	case b.period.previous && w.Previous.Used > 0:
		b.periods = append(b.periods, w.Previous)
	case b.period.isDate():
		b.addPeriodsOfDate(key, w)
	}
	return b.periods
}

func (b *bill) addPeriodsOfDate(key limiter.Key, w *limiter.WindowUsage) {
	for _, period := range w.History {
		if b.period.holds(period) && period.Used > 0 {
			b.periods = append(b.periods, period)
		}
	}
	if b.period.holds(w.Current) && w.Current.Used > 0 {
		b.periods = append(b.periods, w.Current)
	}

	// Each period that starts within the date is running at the end of one of these steps.
	from, until := b.period.in(w.Current.Start.Location())
	for at := until; at.After(from); at = addPeriods(at, w.Size, -1) {
		if !at.After(w.Current.Start) {
			if _, known := w.PeriodAt(at.Add(-time.Millisecond)); !known {
				b.lack(key, w.Window, "Redis does not have that period for some clients")
			}
		}
	}
}
