package limiter_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/memory"
)

// newStore returns a store whose clock stands at 20 seconds past noon on 10 March 2028.
func newStore() limiter.Store {
	return memory.New(memory.Options{Now: func() time.Time { return time.Date(2028, 3, 10, 12, 0, 20, 0, time.UTC) }})
}

func Example() {
	store := newStore()
	checks := []limiter.Check{{
		Key:     limiter.Key{Namespace: "api", Kind: "user", Value: "alice"},
		Windows: []limiter.Window{{Algorithm: limiter.Fixed, Size: time.Minute, Limit: 2}},
	}}
	var d limiter.Decision
	for range 3 {
		if err := store.Take(context.Background(), checks, &d); err != nil {
			log.Fatal(err)
		}
		fmt.Println(d.Allowed, d.Tightest().Remaining, d.RetryAfter)
	}
	// Output:
	// true 1 0s
	// true 0 0s
	// false 0 40s
}

// A request reserves 500 tokens, and its reply turns out to have used 120.
func ExampleStore_adjust() {
	store, ctx := newStore(), context.Background()
	checks := []limiter.Check{{
		Key:     limiter.Key{Namespace: "llm", Kind: "user", Value: "alice"},
		Windows: []limiter.Window{{Algorithm: limiter.Sliding, Size: time.Hour, Limit: 10_000}},
		Cost:    500,
	}}
	var d limiter.Decision
	if err := store.Take(ctx, checks, &d); err != nil || !d.Allowed {
		log.Fatal("not admitted: ", err)
	}
	fmt.Println("reserved:", d.Windows[0].Used)

	if err := store.Adjust(checks[0], d.Now, 120-checks[0].Units()); err != nil {
		log.Fatal(err)
	}
	if err := store.Peek(ctx, checks, &d); err != nil {
		log.Fatal(err)
	}
	fmt.Println("used:", d.Windows[0].Used)
	// Output:
	// reserved: 500
	// used: 120
}

// A quota that turns on the 17th, warns at 50% and bans whoever goes on once it is spent.
func ExampleCheck() {
	store := newStore()
	checks := []limiter.Check{{
		Key:        limiter.Key{Namespace: "plan", Kind: "customer", Value: "acme"},
		Windows:    []limiter.Window{{Algorithm: limiter.Calendar, Size: limiter.Month, Limit: 2}},
		BillingDay: 17,
		NotifyAt:   []int{50},
		Ban:        time.Hour,
	}}
	var d limiter.Decision
	for range 3 {
		if err := store.Take(context.Background(), checks, &d); err != nil {
			log.Fatal(err)
		}
		s := d.Windows[0]
		fmt.Println(d.Allowed, s.Threshold, s.Ban, d.Now.Add(s.Reset).UTC().Format(time.DateOnly))
	}
	// Output:
	// true 50 0s 2028-03-17
	// true 0 0s 2028-03-17
	// false 0 1h0m0s 2028-03-17
}

// A prepaid plan has a limit of 0, and is served from grants that are kept.
func ExampleAdmin() {
	ctx, store := context.Background(), memory.New(memory.Options{History: true})
	checks := []limiter.Check{{
		Key:     limiter.Key{Namespace: "api", Kind: "user", Value: "alice"},
		Windows: []limiter.Window{{Algorithm: limiter.Calendar, Size: limiter.Month, Limit: 0}},
		Cost:    30,
	}}
	for range 2 { // a retry grants nothing more
		added, _ := store.AddGrant(ctx, checks[0], limiter.Grant{ID: "invoice-17", Units: 100, Keep: true})
		fmt.Println("added:", added)
	}
	var d limiter.Decision
	_ = store.Take(ctx, checks, &d)
	usage, _ := store.Usage(ctx, checks[0].Key)
	fmt.Println("left:", usage.Grants[0].Left)
	// Output:
	// added: true
	// added: false
	// left: 70
}

// A request reserves what it may cost, and is charged its real cost once that is known.
func ExampleReservation() {
	ctx, store := context.Background(), memory.New(memory.Options{})
	checks := []limiter.Check{{
		Key:     limiter.Key{Namespace: "tokens", Kind: "user", Value: "alice"},
		Windows: []limiter.Window{{Algorithm: limiter.Sliding, Size: limiter.Year, Limit: 1000}},
		Cost:    4000,
		Partial: true,
	}}
	var d limiter.Decision
	_ = store.Take(ctx, checks, &d)
	reservation, _ := d.Reservation(checks, 0)
	fmt.Println("reserved:", reservation.Check.Cost)

	_ = reservation.Settle(store, 250)
	_ = store.Peek(ctx, checks, &d)
	fmt.Println("left:", d.Windows[0].Remaining)
	// Output:
	// reserved: 1000
	// left: 750
}
