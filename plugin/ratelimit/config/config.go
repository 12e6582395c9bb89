// Package config declares the rate limiter's fields and turns what Kong sends into a [Config].
package config

import (
	"math"
	"slices"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/schema"
)

// The plugin's names in Kong. Under the second, which only the bridge has, it runs before authentication.
const (
	Name        = "rate-limiting-go"
	PreauthName = Name + "-preauth"
)

// A Config is one plugin instance's settings, checked, with defaults applied and other spellings
// resolved. It holds passwords: never log it.
type Config struct {
	Scope     fields.Scope
	Namespace string // empty if the default is to be derived from Scope

	// Problems are the mistakes in the config that Kong could not refuse, and how each is read instead.
	Problems []string
	Mistakes []Mistake // those of them that are in expressions

	Limits  []*Limit       // the main limit, and then each rule
	Penalty bool           // refused requests count in sliding windows
	Zone    *time.Location // where Calendar windows turn; nil for UTC

	GroupTags   TagSet // every tag that puts a consumer in a group that the config names
	HasCalendar bool   // some window is a Calendar one
	UsagePath   string // empty if there is none

	RejectMissing bool // on_missing_identifier: reject
	Bypass        Bypass
	DryRun        bool
	Throttling    *Throttling // nil unless enabled

	Redis  *redisconn.Options // nil for strategy local
	Policy fleet.Policy

	HeaderStyles      HeaderStyles
	HideClientHeaders bool
	RetryJitterMax    int // seconds
}

// Throttling holds a refused request and tries it again.
type Throttling struct {
	Interval   time.Duration
	RetryTimes int
	QueueLimit int // requests held per counter on each node
}

// HeaderStyles says which families of response headers are sent.
type HeaderStyles struct {
	Kong, Epoch, IETF bool
}

// Parse reads the JSON that Kong sends to start an instance; defaultRedisURL is the value of
// [fields.RedisURLEnv]. Every config that Kong accepts is read without an error; see
// [Config.Problems]. An error names the field at fault and quotes no secret.
func Parse(raw []byte, defaultRedisURL string) (*Config, error) {
	v, err := Schema.Decode(raw)
	if err != nil {
		return nil, err
	}
	return Resolve(v, defaultRedisURL)
}

// Resolve turns values that are valid by [Schema] into a Config. Where they break one of its
// invariants, it takes the reading that the invariant states.
func Resolve(v schema.Values, defaultRedisURL string) (*Config, error) {
	c := &Config{Scope: fields.ResolveScope(v), Problems: v.Problems().Messages()}
	c.addLimit(v, &defaultRefusal)
	v.Fill(c)
	c.indexGroups()
	for _, mistake := range c.Mistakes {
		c.Problems = append(c.Problems, mistake.problem().Error())
	}
	c.HasCalendar = slices.ContainsFunc(c.AllWindows(), func(w limiter.Window) bool {
		return w.Algorithm == limiter.Calendar
	})

	var err error
	c.Redis, err = fields.ResolveRedis(v, defaultRedisURL, c.Policy.SyncRate > 0)
	if err != nil {
		return nil, err
	}
	if c.Redis == nil {
		c.Policy = fleet.Policy{}
	}
	return c, nil
}

// Main returns the limit whose fields stand at the top of the config.
func (c *Config) Main() *Limit { return c.Limits[0] }

// Rules returns the limits after the main one.
func (c *Config) Rules() []*Limit { return c.Limits[1:] }

// Limit returns the rule of that name, the main limit for "", or nil.
func (c *Config) Limit(name string) *Limit {
	for _, limit := range c.Limits {
		if limit.Name == name {
			return limit
		}
	}
	return nil
}

// AllWindows returns the windows of each limit and of each of its groups.
func (c *Config) AllWindows() []limiter.Window {
	var windows []limiter.Window
	for _, limit := range c.Limits {
		windows = append(windows, limit.AllWindows()...)
	}
	return windows
}

func seconds(n float64) time.Duration { return time.Duration(math.Round(n * float64(time.Second))) }
