package quota

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/activity"
)

// A Grant is so many more units for a client.
type Grant struct {
	Amount   int64
	Currency string // if set, the amount is in millionths of it, and only a limit that counts it will do
	NotMoney bool   // the amount is a count, which a limit in money must not take for millionths
	ID       string // the same id grants once; empty for a new one
	Keep     bool   // it never expires, and is spent after each period's own quota
}

// A Granted is the outcome of a grant, or of revoking one.
type Granted struct {
	Client   string    `json:"client"`
	ID       string    `json:"id"`
	Amount   int64     `json:"granted"`
	Revoked  int64     `json:"revoked,omitempty"` // what was taken back, which is what was not yet spent
	Keep     bool      `json:"keep"`
	Repeated bool      `json:"repeated"`       // it had been done before, so nothing changed
	Until    time.Time `json:"until,omitzero"` // when a new grant that is not kept ends
	Limit    Limit     `json:"limit"`          // just after the change
	Notes    []string  `json:"notes"`
}

func checkGrantID(id string) error {
	if id == "" || len(id) > limiter.MaxName || !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl) {
		return invalid("id", "a grant's id is text of 1 to %d bytes", limiter.MaxName)
	}
	return nil
}

// Grant adds to one window of the client's own, or of its organisation's: the longest, and a main limit's
// before a rule's.
func (d *Deployment) Grant(ctx context.Context, q Query, g Grant) (*Granted, error) {
	if g.Amount < 1 || g.Amount > limiter.MaxLimit {
		return nil, invalid("amount", "a grant is a whole number from 1 to %d", int64(limiter.MaxLimit))
	}
	g.ID = cmp.Or(g.ID, strings.ToLower(rand.Text()[:12]))
	err := checkGrantID(g.ID)
	if err != nil {
		return nil, err
	}
	a, err := open(ctx, d.current, &q, present)
	if err != nil {
		return nil, err
	}
	chosen, err := a.choose(g)
	if err != nil {
		return nil, err
	}

	c := chosen.counter
	err = c.postCurrency(ctx)
	if err != nil {
		return nil, err
	}
	check := c.Check
	check.Windows = []limiter.Window{chosen.window}
	added, err := c.redis.store.AddGrant(ctx, check, limiter.Grant{ID: g.ID, Units: g.Amount, Keep: g.Keep})
	switch {
	case errors.Is(err, limiter.ErrGrantConflict):
		return nil, &ConflictError{Field: "id", Problem: "the id " + g.ID + " has been used for a different grant"}
	case errors.Is(err, limiter.ErrInvalid):
		return nil, invalid("amount", "%v", err)
	case err != nil:
		return nil, c.redis.failed(fmt.Errorf("%w; it is safe to try again with the id %s", err, g.ID))
	}
	if added {
		e := a.event(activity.GrantAdded, c)
		e.Window = seconds(chosen.window.Size)
		e.GrantID = g.ID
		e.Amount = g.Amount
		a.post(ctx, c, e)
	}
	granted, err := a.outcome(ctx, c, g.ID, !added)
	if err != nil || !added {
		return granted, err
	}
	if !g.Keep {
		granted.Until = c.usageOf(chosen.window).Current.End.UTC()
	}
	return granted, nil
}

// Revoke takes back what is left of the client's grant with an id.
func (d *Deployment) Revoke(ctx context.Context, q Query, id string) (*Granted, error) {
	err := checkGrantID(id)
	if err != nil {
		return nil, err
	}
	a, err := open(ctx, d.current, &q, everything)
	if err != nil {
		return nil, err
	}
	holders := a.distinct(func(c *counter) bool { return a.mayTakeGrant(c) && c.grant(id) != nil })
	if len(holders) == 0 {
		return nil, a.notFound("id", fmt.Sprintf("found no grant of %s with the id %s", a.client, id))
	}
	if len(holders) > 1 {
		return nil, a.ambiguous(fmt.Sprintf("%d grants with that id, so nothing was revoked", len(holders)), holders)
	}

	c := holders[0]
	repeated := c.grant(id).Revoked
	revoked, err := c.redis.store.Revoke(ctx, c.Key, id)
	if err != nil {
		return nil, c.redis.failed(err)
	}
	if !repeated {
		e := a.event(activity.GrantRevoked, c)
		e.GrantID = id
		e.Amount = revoked
		a.post(ctx, c, e)
	}
	granted, err := a.outcome(ctx, c, id, repeated)
	if err != nil {
		return nil, err
	}
	granted.Revoked = revoked
	return granted, nil
}

// outcome reads a counter again, after one of its grants has changed.
func (a *account) outcome(ctx context.Context, c *counter, id string, repeated bool) (*Granted, error) {
	err := a.read(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("the grant %s was written, but could not be read back: %w", id, err)
	}
	if !c.stored.BannedUntil.IsZero() {
		a.notes.add("The client is still banned. 'ratelimitctl unban' lifts a ban.")
	}
	record := cmp.Or(c.grant(id), &limiter.Grant{})
	return &Granted{
		Client:   a.client.String(),
		ID:       id,
		Amount:   record.Units,
		Keep:     record.Keep,
		Repeated: repeated,
		Limit:    a.describeCounter(c),
		Notes:    a.notes.sentences(),
	}, nil
}

func (c *counter) grant(id string) *limiter.Grant {
	i := slices.IndexFunc(c.stored.Grants, func(g limiter.Grant) bool { return g.ID == id })
	if i < 0 {
		return nil
	}
	return &c.stored.Grants[i]
}

func (a *account) mayTakeGrant(c *counter) bool {
	return c.paysFor() && c.isMeant() && a.query.covers(c.Key.Namespace, c.Key.Rule)
}

// A choice is a window that could take a grant.
type choice struct {
	*counter
	window limiter.Window
}

func (a *account) choose(g Grant) (choice, error) {
	var choices []choice
	for _, c := range a.counters {
		if !a.mayTakeGrant(c) || g.Currency != "" && !strings.EqualFold(g.Currency, c.currency) {
			continue
		}
		for _, status := range c.next {
			w := status.Window
			w.Limit -= status.Granted
			same := func(other choice) bool { return other.Key == c.Key && w.SameCounter(other.window) }
			if a.query.coversWindow(w.Size) && !slices.ContainsFunc(choices, same) {
				choices = append(choices, choice{counter: c, window: w})
			}
		}
	}
	if len(choices) == 0 {
		own := strings.TrimSuffix(a.client.String()+"'s own in "+g.Currency, " in ")
		return choice{}, a.notFound("client", "found no such limit of "+own+", so nothing was granted")
	}

	// A grant that is sent again goes where it went before, even if the client's plan has changed since.
	better := func(x, y choice) int {
		return cmp.Or(
			trueFirst(x.grant(g.ID) != nil, y.grant(g.ID) != nil),
			cmp.Compare(y.window.Size, x.window.Size),
			trueFirst(x.Key.Rule == "", y.Key.Rule == ""),
		)
	}
	best := slices.MinFunc(choices, better)
	var equals []*counter
	for _, c := range choices {
		if better(c, best) == 0 {
			equals = append(equals, c.counter)
		}
	}
	if len(equals) > 1 {
		problem := fmt.Sprintf("%d windows of %d seconds, so nothing was granted",
			len(equals), seconds(best.window.Size))
		return choice{}, a.ambiguous(problem, equals)
	}
	return best, a.checkChoice(best, g)
}

func (a *account) checkChoice(c choice, g Grant) error {
	switch algorithm := c.window.Algorithm; {
	case g.NotMoney && c.currency != "":
		return invalid("amount", "nothing was granted. %s counts money: write %d%s, or choose another limit with "+
			"--window or --rule", c.title(), g.Amount, c.currency)
	case !algorithm.CanGrant():
		return invalid("window", "a grant lasts until its window ends, and a %v has no end: "+
			"choose another with --window or --rule", algorithm)
	case g.Keep && algorithm != limiter.Calendar:
		return invalid("keep", "only a limit with a period, such as a month, can keep a grant")
	case c.guessed && !a.trustIDs:
		return &ConflictError{Field: "client", Problem: "nothing was granted. " + a.aboutGuessedIDs()}
	case a.kong.Live && a.client.namesConsumer() && !a.client.listed:
		return &NotFoundError{Field: "client", Problem: fmt.Sprintf("Kong has no %s, so nothing was granted", a.client)}
	}
	return nil
}

func trueFirst(x, y bool) int {
	switch {
	case x == y:
		return 0
	case x:
		return -1
	}
	return 1
}

// maxChoices is how many counters an error lists.
const maxChoices = 10

// ambiguous returns the error for a client that has several of what a call needs one of.
func (a *account) ambiguous(has string, counters []*counter) error {
	lines := []string{
		fmt.Sprintf("%s has %s; choose one with --namespace, --rule, --route or --service:", a.client, has),
	}
	for _, c := range counters[:min(len(counters), maxChoices)] {
		line := fmt.Sprintf("\t%s, namespace %s, rule %s", a.describe(split(c.Key)), c.Key.Namespace, c.Key.Rule)
		lines = append(lines, strings.TrimSuffix(line, ", rule "))
	}
	return &ConflictError{Field: "namespace", Problem: strings.Join(lines, "\n")}
}
