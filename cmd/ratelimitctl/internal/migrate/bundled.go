package migrate

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/limiter"
)

// A Period is one of the windows that Kong's bundled limiters have.
type Period struct {
	Name string
	Size time.Duration
}

// Periods lists them, shortest first.
var Periods = []Period{
	{Name: "second", Size: time.Second},
	{Name: "minute", Size: time.Minute},
	{Name: "hour", Size: time.Hour},
	{Name: "day", Size: limiter.Day},
	{Name: "month", Size: limiter.Month},
	{Name: "year", Size: limiter.Year},
}

var (
	policyUnset = &wording{
		severity: finding.Note,
		field:    "policy",
		message:  "was unset, which in Kong 3 means local, so each node still counts by itself",
		suggestion: "if this file ran on Kong 2 with a database, " +
			"it meant cluster: set strategy: redis to share one count",
	}
	policyUnknown = &wording{
		severity:   finding.Warning,
		field:      policyUnset.field,
		message:    policyUnset.message,
		suggestion: policyUnset.suggestion,
	}

	outageLimited = &wording{
		severity: finding.Note,
		field:    "fault_tolerant",
		message: "while Redis is down each node now goes on limiting by itself, " +
			"where the old plugin let every request pass",
		suggestion: "set fallback: allow to let them pass",
	}
	outageRefused = &wording{
		severity: finding.Note,
		field:    "fault_tolerant",
		message:  "while Redis is down, requests now get 503 with Retry-After in place of 500",
	}
	refusalsFree = &wording{
		severity: finding.Note,
		message:  "a request that one window refuses no longer uses up the other windows",
	}

	certificateUnverified = &wording{
		severity:   finding.Warning,
		field:      "redis",
		message:    "ssl_verify is now false, as the old plugin did not verify the certificate either",
		suggestion: "remove it to verify",
	}
)

// convertBundled rewrites a config of Kong's bundled rate-limiting.
func (c *conversion) convertBundled() {
	c.refuseForeign("limit", "window_size", "window_type", "period", "strategy", "identifier")
	if c.failed() {
		return
	}
	c.convertPeriods(c.config, "", "")
	c.keepBundledStore()
	c.mentionIdentity("limit_by")
	c.mentionLongWindows(c.config)
	if c.importable && len(kongfile.Items(c.config, "limit")) > 1 {
		c.mention(refusalsFree)
	}
}

// keepBundledStore converts the fields that say where a bundled plugin counts.
func (c *conversion) keepBundledStore() {
	c.nestRedis()
	switch policy := c.value("policy"); {
	case policy == "cluster":
		c.say(finding.Error, "policy", "cluster means counting in Kong's Postgres, which this plugin cannot do",
			"set policy: redis and redis.host, then migrate again")
	case policy != nil:
	case kongfile.Get(c.plugin.Root, "_format_version") == nil:
		c.mention(policyUnknown)
	default:
		c.sayOfUnsetStore(policyUnset)
	}
	kongfile.Rename(c.config, "policy", "strategy")
	c.spellings["strategy"] = "policy"
	setDefault(c.config, "strategy", "local")
	if c.value("strategy") == "local" {
		return
	}

	c.importable = true
	c.mentionRedis()
	if c.value("fault_tolerant") == false {
		c.mention(outageRefused)
	} else {
		c.mention(outageLimited)
	}
	ssl := c.value("redis", "ssl")
	if ssl != nil && ssl != false && c.value("redis", "ssl_verify") == nil {
		setDefault(kongfile.Get(c.config, "redis"), "ssl_verify", false)
		c.mention(certificateUnverified)
	}
}

// convertPeriods turns second, minute and the rest into fixed windows, where the first of them
// stood. ours and theirs begin the names of the fields of limit, now and in the file.
func (c *conversion) convertPeriods(limit *yaml.Node, ours, theirs string) {
	limits, sizes := kongfile.NewList(), kongfile.NewList()
	var first string
	var calendar bool
	for _, period := range Periods {
		most := kongfile.Get(limit, period.Name)
		if most == nil {
			continue
		}
		n, known := c.file.Value(most).(float64)
		if known && n == 0 { // for us that would refuse every request
			c.sayAt(most.Line, finding.Error, theirs+period.Name, "must be above 0, as the old plugin demands", "")
		}
		if known && n != math.Ceil(n) && n > 0 && n < limiter.MaxLimit {
			// The bundled plugins admit a request as long as any fraction of one is left.
			c.sayAt(most.Line, finding.Note, theirs+period.Name,
				"is rounded up to a whole number, which is what it admitted", "")
			most = kongfile.NewScalar(int64(math.Ceil(n)))
		}
		c.spellings[ours+"limit["+strconv.Itoa(len(limits.Content))+"]"] = theirs + period.Name
		limits.Content = append(limits.Content, most)
		sizes.Content = append(sizes.Content, kongfile.Shared(int64(period.Size.Seconds())))
		calendar = calendar || period.Size >= limiter.Month
		if first == "" {
			first = period.Name
		}
		if c.file.IsTemplate(most) {
			limits.Style = 0 // in brackets, other YAML tools could not read the template
		}
	}
	if first == "" {
		c.say(finding.Error, cmp.Or(strings.TrimSuffix(theirs, "."), "config"),
			"has none of second, minute, hour, day, month and year", "")
		return
	}

	kongfile.Rename(limit, first, "limit")
	kongfile.Set(limit, "limit", limits)
	if calendar && len(sizes.Content) == 1 { // a day stays a fixed window, which is another counter than period: day
		kongfile.SetAfter(limit, "limit", "period", kongfile.Shared(first))
	} else {
		kongfile.SetAfter(limit, "limit", "window_size", sizes)
		kongfile.SetAfter(limit, "window_size", "window_type", kongfile.Shared("fixed"))
	}
	if calendar && len(sizes.Content) > 1 {
		kongfile.SetAfter(limit, "window_type", "calendar", kongfile.Shared(true))
	}
	for _, period := range Periods {
		kongfile.Delete(limit, period.Name)
	}
}

// nestRedis moves redis_host and its like, the spelling before Kong 3.6, into the redis record.
func (c *conversion) nestRedis() {
	var flat []string
	for key := range kongfile.Pairs(c.config) {
		if strings.HasPrefix(key.Value, "redis_") {
			flat = append(flat, key.Value)
		}
	}
	for _, key := range flat {
		field := strings.TrimPrefix(key, "redis_")
		value, nested := kongfile.Get(c.config, key), kongfile.Get(c.config, "redis", field)
		switch {
		case value == nil || kongfile.Equal(value, nested):
		case nested != nil || c.file.IsTemplate(kongfile.Get(c.config, "redis")):
			c.say(finding.Error, key, "differs from redis."+field, "keep one of the two")
		default:
			if kongfile.Get(c.config, "redis") == nil {
				kongfile.SetAfter(c.config, key, "redis", kongfile.NewMapping())
			}
			kongfile.Set(kongfile.Get(c.config, "redis"), field, value)
			c.spellings["redis."+field] = key
		}
		kongfile.Delete(c.config, key)
	}
}
