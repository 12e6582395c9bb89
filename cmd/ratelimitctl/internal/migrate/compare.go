package migrate

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/plugin/ratelimit/config"
)

// A setting is one that an instance had for itself, and takes from the instance that it joins.
type setting struct {
	fields string
	of     func(*config.Config) any
}

var (
	ruleInherits = []setting{
		{fields: "sync_rate and fault_tolerant", of: func(c *config.Config) any { return c.Policy }},
		{fields: "disable_penalty", of: func(c *config.Config) any { return c.Penalty }},
		{fields: "throttling", of: func(c *config.Config) any { return c.Throttling }},
		{fields: "bypass", of: func(c *config.Config) any { return c.Bypass }},
		{fields: "dry_run", of: func(c *config.Config) any { return c.DryRun }},
		{fields: "hide_client_headers", of: func(c *config.Config) any { return c.HideClientHeaders }},
		{fields: "retry_after_jitter_max", of: func(c *config.Config) any { return c.RetryJitterMax }},
	}
	groupInherits = slices.Concat([]setting{
		{fields: "strategy and redis", of: func(c *config.Config) any { return c.Redis }},
		{fields: "error_code", of: func(c *config.Config) any { return c.Main().ErrorCode }},
		{fields: "error_message", of: func(c *config.Config) any { return c.Main().ErrorMessage }},
	}, ruleInherits)
)

// warnOfInherited reports which of the settings the instance had differently from the one on the given
// line. Either config may be nil.
func (c *conversion) warnOfInherited(line int, own, theirs *config.Config, subject string, settings []setting) {
	if own == nil || theirs == nil {
		c.sayAt(c.plugin.Line, finding.Warning, "",
			fmt.Sprintf("%s now takes its other settings from the instance on line %d", subject, line),
			"templates hide their values, so compare the two yourself")
		return
	}
	var changed []string
	for _, s := range settings {
		if !reflect.DeepEqual(s.of(own), s.of(theirs)) {
			changed = append(changed, s.fields)
		}
	}
	if len(changed) > 0 {
		c.sayf(finding.Warning, "%s now takes these from the instance on line %d, where they differ: %s",
			subject, line, strings.Join(changed, "; "))
	}
}

func sameIdentity(a, b *config.Limit) bool {
	return reflect.DeepEqual(a.Identity, b.Identity) && a.CustomKey == b.CustomKey
}

// sameStore reports whether two configs count in the same place.
func sameStore(a, b *config.Config) bool {
	if a.Redis == nil || b.Redis == nil {
		return a.Redis == b.Redis
	}
	return a.Redis.String() == b.Redis.String() && a.Redis.Database == b.Redis.Database
}

// resolve returns the config of a valid instance, or nil if templates hide too much of it.
func (m *migration) resolve(p kongfile.Plugin) *config.Config {
	values, err := m.file.Validate(p, config.Schema)
	if err != nil {
		return nil
	}
	resolved, _ := config.Resolve(values, "")
	return resolved
}
