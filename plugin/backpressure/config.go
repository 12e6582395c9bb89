package backpressure

import (
	"net/http"
	"slices"
	"time"

	"rate-limiting-go/limiter/concurrency/adaptive"
	"rate-limiting-go/limiter/concurrency/breaker"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/schema"
)

// A Config is one plugin instance's settings, checked and with defaults applied. It holds passwords:
// never log it.
type Config struct {
	Scope     fields.Scope
	Namespace string // empty if the default is to be derived from Scope

	// Problems are the mistakes in the config that Kong could not refuse, and how each is read instead.
	Problems []string

	Identity      fields.Identity // with no By, the namespace counts as one
	RejectMissing bool

	Concurrency adaptive.Settings // with no Target, it stays at Max
	MaxRate     float64
	MaxHold     time.Duration
	AbortGrace  time.Duration

	Breaker         *breaker.Settings // nil if it is off
	FailureStatuses []int64

	MaxWait, PriorityWait time.Duration
	MaxQueue              int
	Priority              int
	Lanes                 []Lane

	Redis         *redisconn.Options // nil for strategy local
	FaultTolerant bool

	DryRun                     bool
	ErrorCode                  int
	ErrorMessage               string
	RetryAfter, RetryJitterMax int64 // seconds
}

// A Lane is the priority of the requests that match both its lists. An empty list matches all.
type Lane struct {
	Priority int
	Groups   []string // sorted
	Routes   []string
}

// defaultWait covers the moment between a response and the log event that returns its permit.
const defaultWait = 25 * time.Millisecond

// Resolve turns values that are valid by [Schema] into a Config.
func Resolve(v schema.Values, defaultRedisURL string) (*Config, error) {
	c := &Config{
		Scope:           fields.ResolveScope(v),
		Problems:        v.Problems().Messages(),
		Identity:        fields.ResolveIdentity(v),
		FailureStatuses: []int64{500, 502, 503, 504},
		MaxWait:         defaultWait,
		ErrorCode:       fields.ResolveErrorCode(v, http.StatusServiceUnavailable),
	}
	v.Fill(c)
	if c.adapts() && !v.Has("max_wait") {
		c.MaxWait = min(defaultWait, c.Concurrency.Target/4)
	}

	breakerFields := v.Record("breaker") // it has its defaults even if it is unset
	breakerFields.Fill(c)
	if breakerFields.Bool("enabled") {
		c.Breaker = &breaker.Settings{}
		breakerFields.Fill(c.Breaker)
	}

	var err error
	c.Redis, err = fields.ResolveRedis(v, defaultRedisURL, false)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Config) adapts() bool { return c.Concurrency.Target > 0 }

func (c *Config) isFailure(status int) bool {
	return slices.Contains(c.FailureStatuses, int64(status))
}

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }
