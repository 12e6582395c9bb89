package migrate

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/ratelimit/config"
)

// These are the differences from all of Kong's limiters that no setting removes.
var (
	prefixCounted = &wording{
		severity: finding.Note,
		message:  "all IPv6 addresses in one /64 now count as one client",
	}
	fallsBack = &wording{
		severity: finding.Note,
		message: "a request without the header, or for another path, " +
			"now counts by its credential if it has one, and only otherwise by its address",
	}
	retryAfterSent = &wording{
		severity: finding.Note,
		field:    "hide_client_headers",
		message:  "no longer hides Retry-After on a refusal",
	}
	needsBridge = &wording{
		severity: finding.Note,
		message:  "this limit is charged by the reply, so it does not work on go-pdk, without the Lua bridge",
	}

	countsImported = &wording{
		severity: finding.Warning,
		message:  "a window is a day or longer, and its counts start at zero unless you carry them over",
		suggestion: "run 'ratelimitctl import --file NEW_FILE --admin URL' just before you apply the new file, " +
			"and again just after",
	}
	countsLost = &wording{
		severity: finding.Warning,
		message: "a window is a day or longer, and its counts start at zero: 'ratelimitctl import' reads only what " +
			Bundled + " and " + Response + " keep in Redis",
		suggestion: "switch when the window turns, " +
			"or use --shadow to let " + config.Name + " count a whole window first",
	}
)

// mentionIdentity says where clients are told apart differently. field names the identifier.
func (c *conversion) mentionIdentity(field string) {
	switch c.value(field) {
	case "principal":
		c.say(finding.Error, field, "principal cannot be converted", principalRemedy)
	case "ip":
		c.mention(prefixCounted)
	case "header", "path":
		c.mention(fallsBack)
	}
	if c.value("hide_client_headers") == true {
		c.mention(retryAfterSent)
	}
}

// mentionLongWindows warns if a client would gain much by starting afresh in the windows of limit.
func (c *conversion) mentionLongWindows(limit *yaml.Node) {
	mayBeLong := func(size *yaml.Node) bool {
		seconds, known := c.file.Value(size).(float64)
		return !known || seconds >= limiter.Day.Seconds()
	}
	long := kongfile.Get(limit, "period") != nil || slices.ContainsFunc(kongfile.Items(limit, "window_size"), mayBeLong)
	switch {
	case !long || c.Shadow:
	case c.importable:
		c.mention(countsImported)
	default:
		c.mention(countsLost)
	}
}
