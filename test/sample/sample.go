// Package sample is a small company's gateway with a console before it, for the demo and the console's tests.
package sample

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"time"

	"github.com/google/uuid"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
)

//go:embed kong.yml
var services string

// The monthly limits in kong.yml.
const (
	FreeLimit  = 2000
	ProLimit   = 100_000
	proOverage = 20_000
)

// A Customer is a consumer.
type Customer struct {
	Name string
	Pro  bool
	Used []int64 // in this month so far, and then in each month before
}

// ID returns the consumer's id in Kong.
func (c Customer) ID() string { return uuid.NewSHA1(uuid.Nil, []byte(c.Name)).String() }

// APIKey returns the header that identifies the customer's requests.
func (c Customer) APIKey() string { return "apikey: " + c.key() }

func (c Customer) key() string { return "key-" + c.ID()[:8] }

// Config returns the gateway's declarative configuration.
func Config(customers []Customer) string {
	type credential struct {
		Key string `json:"key"`
	}
	type consumer struct {
		ID          string       `json:"id"`
		Username    string       `json:"username"`
		Tags        []string     `json:"tags,omitempty"`
		Credentials []credential `json:"keyauth_credentials"`
	}
	consumers := make([]consumer, len(customers))
	for i, c := range customers {
		consumers[i] = consumer{ID: c.ID(), Username: c.Name, Credentials: []credential{{Key: c.key()}}}
		if c.Pro {
			consumers[i].Tags = []string{"group:pro"}
		}
	}
	text, _ := json.Marshal(consumers) // strings always encode
	return services + "\nconsumers: " + string(text) + "\n"
}

// Backdate counts what the customers have used so far, each month on a clock that is set to its start.
func Backdate(ctx context.Context, redisAddr string, customers []Customer) error {
	client := redisconn.New(redisconn.Options{Addr: redisAddr}, nil)
	defer client.Close()
	year, month, _ := time.Now().UTC().Date()
	for ago := 13; ago >= 0; ago-- {
		then := time.Date(year, month-time.Month(ago), 1, 0, 0, 0, 0, time.UTC)
		backend := redisstore.New(client, redisstore.Options{Now: func() time.Time { return then }})
		node := fleet.NewNode(backend, fleet.Options{})
		var err error
		for _, c := range customers {
			if ago < len(c.Used) && c.Used[ago] > 0 {
				err = errors.Join(err, c.use(ctx, node.Store(fleet.Policy{}), c.Used[ago]))
			}
		}
		if err := errors.Join(err, node.Close(ctx)); err != nil {
			return err
		}
	}
	return nil
}

func (c Customer) use(ctx context.Context, store limiter.Store, units int64) error {
	check := limiter.Check{
		Key:     limiter.Key{Namespace: "api", Kind: "consumer", Value: c.ID()},
		Name:    c.Name,
		Windows: []limiter.Window{{Algorithm: limiter.Calendar, Size: limiter.Month, Limit: FreeLimit}},
		Cost:    units,
	}
	if c.Pro {
		check.Windows[0].Limit = ProLimit
		check.Overage = proOverage
	}
	var d limiter.Decision
	err := store.Take(ctx, []limiter.Check{check}, &d)
	if err == nil && (!d.Allowed || d.Source != limiter.Remote) {
		return errors.New("Redis did not count what " + c.Name + " has used")
	}
	return err
}
