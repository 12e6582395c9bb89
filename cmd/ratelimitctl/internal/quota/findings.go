package quota

import (
	"fmt"
	"slices"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/ratelimit/config"
)

// findings are what a survey has learned beside the counters: above all, what it could not check.
type findings struct {
	bypassed    map[string]bool      // by namespace
	planUnknown map[limiter.Key]bool // the counters whose limit depends on tags that are not known
	told        map[limitName]bool   // of each limit that applies: is the client's identity under it known?
	gaps        []gap
	compounds   []string // the identifiers of counters that have a part which was not named
}

// A limitName is an instance's rule, or its main limit.
type limitName struct {
	instance *gateway.Instance
	rule     string
}

// A gap is a reason why a limit was not checked.
type gap struct {
	limitName
	reason     string
	unlessTold bool
}

func newFindings() findings {
	return findings{bypassed: map[string]bool{}, planUnknown: map[limiter.Key]bool{}, told: map[limitName]bool{}}
}

// reach notes that a request meets a limit, and whether the client's identity under it is known.
func (f *findings) reach(in *gateway.Instance, rule *config.Limit, told bool) {
	name := limitName{in, rule.Name}
	before, reached := f.told[name]
	if f.told[name] = before || told; !reached && !told {
		f.gaps = append(f.gaps, gap{name, howToName(&rule.Identity), true})
	}
}

func (f *findings) skip(in *gateway.Instance, rule, reason string) {
	f.gaps = append(f.gaps, gap{limitName{in, rule}, reason, false})
}

func (f *findings) partly(identifier string) {
	if !slices.Contains(f.compounds, identifier) {
		f.compounds = append(f.compounds, identifier)
	}
}

func title(in *gateway.Instance, rule string) string {
	where := in.Label
	if in.Name == config.PreauthName {
		where += ", before authentication"
	}
	if rule == "" {
		return "The main limit (" + where + ")"
	}
	return "The rule " + rule + " (" + where + ")"
}

// howToName says which flags name a client under id.
func howToName(id *fields.Identity) string {
	var identifiers, flags []string
	for _, by := range id.By {
		identifiers = append(identifiers, string(by))
		switch by {
		case fields.ByConsumer, fields.ByConsumerGroup, fields.ByTag:
			flags = append(flags, "a consumer")
		case fields.ByHeader:
			flags = append(flags, "--header '"+id.HeaderName+": VALUE'")
		case fields.ByJWTClaim:
			flags = append(flags, "--claim "+strings.Join(id.JWTClaims, "=VALUE --claim ")+"=VALUE")
		case fields.ByQuery, fields.ByCookie, fields.ByCapture, fields.ByBody:
			flags = append(flags, "--"+strings.ReplaceAll(string(by), "_", "-")+" "+id.Parameter+"=VALUE")
		case fields.ByCredential, fields.ByIP, fields.ByRoute, fields.ByService:
			flags = append(flags, "--"+string(by))
		}
	}
	return "counts by " + strings.Join(identifiers, " and ") + ": give " + strings.Join(flags, " and ")
}

// unchecked says what else may be refusing the client. Limits with one reason share a line.
func (s *survey) unchecked() (lines []string) {
	var reasons []string
	limits := map[string][]limitName{}
	seen := map[gap]bool{}
	for _, g := range s.findings.gaps {
		if seen[g] || g.unlessTold && s.findings.told[g.limitName] {
			continue
		}
		if seen[g] = true; limits[g.reason] == nil {
			reasons = append(reasons, g.reason)
		}
		limits[g.reason] = append(limits[g.reason], g.limitName)
	}
	for _, reason := range reasons {
		first := limits[reason][0]
		line := title(first.instance, first.rule) + " " + reason + "."
		if more := len(limits[reason]) - 1; more > 0 {
			line += fmt.Sprintf(" The same goes for %d more.", more)
		}
		lines = append(lines, line)
	}

	if s.Directory.Gateway != nil {
		return lines
	}
	for _, identifier := range s.findings.compounds {
		lines = append(lines, "Counters by "+identifier+" may be other clients': give a flag for each part.")
	}
	for _, group := range s.Client.groups() {
		lines = append(lines, "A limit by consumer-group counts all members together: see --group "+group+".")
	}
	return append(lines, "Redis does not know the costs of requests, the limits that clients share, or a plan that has just changed: pass --admin or --file.")
}
