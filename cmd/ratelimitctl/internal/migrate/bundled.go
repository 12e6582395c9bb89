package migrate

import (
	"math"
	"strings"
	"time"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/limiter"
)

var periods = []struct {
	field string
	size  time.Duration
}{
	{"second", time.Second}, {"minute", time.Minute}, {"hour", time.Hour},
	{"day", 24 * time.Hour}, {"month", limiter.Month}, {"year", limiter.Year},
}

// convertBundled rewrites a config of Kong's bundled rate-limiting.
func (c *conversion) convertBundled() {
	for _, field := range []string{"limit", "window_size", "window_type", "strategy"} {
		if kongfile.Key(c.config, field) != nil {
			c.say(finding.Error, field, "is not a field of "+bundled, "remove it, or name the plugin "+advanced)
			return
		}
	}
	c.convertPeriods()
	c.nestRedis()
	if policy := kongfile.Key(c.config, "policy"); policy != nil {
		if c.value("policy") == "cluster" {
			c.say(finding.Error, "policy", "cluster means counting in Kong's Postgres, which this plugin cannot do",
				"set policy: redis and redis.host, then migrate again")
		}
		policy.Value = "strategy"
	}
	setDefault(c.config, "strategy", "local")
	if c.value("strategy") == "local" {
		return
	}

	c.noteDefaultRedis()
	if c.value("fault_tolerant") != false && setDefault(c.config, "fallback", "allow") {
		c.say(finding.Note, "fallback", "set to allow, so requests are still not limited while Redis is down",
			"remove it to have each node go on limiting")
	}
	if ssl := c.value("redis", "ssl"); ssl != nil && ssl != false && setDefault(kongfile.Get(c.config, "redis"), "ssl_verify", false) {
		c.say(finding.Warning, "redis", "ssl_verify is set to false, as "+bundled+" did not verify the certificate either", "remove it to verify")
	}
}

// convertPeriods turns second, minute and the rest into fixed windows, where the first of them stood.
func (c *conversion) convertPeriods() {
	limits, sizes := kongfile.NewList(), kongfile.NewList()
	var first string
	var calendar bool
	for _, period := range periods {
		limit := kongfile.Get(c.config, period.field)
		if limit == nil {
			continue
		}
		limit = kongfile.Copy(limit)
		if n, ok := c.value(period.field).(float64); ok && n != math.Ceil(n) && n < limiter.MaxLimit {
			// The bundled plugin admits a request as long as any fraction of one is left.
			limit = kongfile.NewScalar(int64(math.Ceil(n)))
			c.say(finding.Note, period.field, "rounded up to "+limit.Value+", which is what it admitted", "")
		}
		limits.Content = append(limits.Content, limit)
		sizes.Content = append(sizes.Content, kongfile.NewScalar(int64(period.size.Seconds())))
		calendar = calendar || period.size >= limiter.Month
		if first == "" {
			first = period.field
		}
		if c.File.IsTemplate(limit) {
			limits.Style = 0 // in brackets, other YAML tools could not read the template
		}
	}
	if first == "" {
		c.sayOfEntity(finding.Error, "config", "has none of second, minute, hour, day, month and year", "")
		return
	}

	// The first period's key becomes limit, and so keeps its place and its comments.
	kongfile.Key(c.config, first).Value = "limit"
	kongfile.Set(c.config, "limit", limits)
	kongfile.SetAfter(c.config, "limit", "window_size", sizes)
	kongfile.SetAfter(c.config, "window_size", "window_type", kongfile.NewScalar("fixed"))
	if calendar {
		kongfile.SetAfter(c.config, "window_type", "calendar", kongfile.NewScalar(true))
	}
	for _, period := range periods {
		kongfile.Absorb(c.config, "limit", period.field)
	}
}

// nestRedis moves redis_host and its like, the spelling before Kong 3.6, into the redis record.
func (c *conversion) nestRedis() {
	for key := range kongfile.Pairs(c.config) {
		field, flat := strings.CutPrefix(key.Value, "redis_")
		if !flat {
			continue
		}
		value, nested := kongfile.Get(c.config, key.Value), kongfile.Get(c.config, "redis", field)
		switch {
		case value == nil || kongfile.Equal(value, nested):
			kongfile.Delete(c.config, key.Value)
		case nested != nil:
			c.say(finding.Error, key.Value, "differs from redis."+field, "keep one of the two")
		default:
			if kongfile.Get(c.config, "redis") == nil {
				kongfile.SetAfter(c.config, key.Value, "redis", kongfile.NewMapping())
			}
			kongfile.Move(c.config, key.Value, kongfile.Get(c.config, "redis"), field)
		}
	}
}
