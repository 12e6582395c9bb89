package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongadmin"
	"rate-limiting-go/plugin/backpressure"
	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/plugin/schema"
)

const (
	configCheck = "config"
	correctIt   = "correct the config; 'ratelimitctl check' finds such mistakes in a file before Kong loads it"

	// anyRedis stands for the Redis in the plugin server's environment, which a config may rely on.
	anyRedis = "redis://127.0.0.1"

	// maxMistakes is how many mistakes are listed.
	maxMistakes = 20
)

var schemas = map[string]schema.Plugin{
	config.Name:        config.Schema,
	config.PreauthName: config.PreauthSchema,
	backpressure.Name:  backpressure.Schema,
}

// Configs checks each enabled instance of our plugins that Kong has. Only the plugin server sees what a
// vault holds, so a vault reference draws a warning unless its metrics are checked too.
func Configs(ctx context.Context, admin *kongadmin.Client, withMetrics bool) (results []Result) {
	instances, references := 0, 0
	err := kongadmin.List(ctx, admin, "/plugins", func(p gateway.Running) {
		declared, ours := schemas[p.Name]
		if !ours || !p.Enabled {
			return
		}
		instances++
		if text, _ := json.Marshal(p.Config); strings.Contains(string(text), `"{vault://`) { // it was decoded from JSON
			references++
		}
		where := fmt.Sprintf("%s %s (%s)", p.Name, p.ID, p.Scope())
		problems, err := problemsOf(declared, p)
		if err != nil {
			results = append(
				results,
				failed(configCheck, fmt.Sprintf("%s cannot be read, so its requests may get 500: %v", where, err),
					"correct the config, and see that Kong has the schema of this release"),
			)
			return
		}
		for _, problem := range problems {
			results = append(results, failed(configCheck, where+": "+problem, correctIt))
		}
	})
	switch {
	case err != nil:
		return append(results, warning(configCheck, "not checked: "+err.Error(), "let this command read /plugins"))
	case len(results) > 0:
		return abridged(results)
	case references > 0 && !withMetrics:
		return []Result{
			warning(
				configCheck,
				fmt.Sprintf(
					"no mistakes, but %d of %d instances have vault references, which were not checked",
					references,
					instances,
				),
				"pass --metrics, since only the plugin server sees whether they resolve",
			),
		}
	}
	return []Result{ok(configCheck, "no mistakes; instances checked: %d", instances)}
}

// problemsOf returns what the plugin server finds wrong with an instance, which includes the expressions
// that do not compile.
func problemsOf(declared schema.Plugin, p gateway.Running) ([]string, error) {
	values, err := declared.Tolerate(p.Config)
	if err != nil {
		return nil, err
	}
	if p.Name == backpressure.Name {
		return values.Problems().Messages(), nil
	}
	resolved, err := config.Resolve(values, anyRedis)
	if err != nil {
		return nil, err
	}
	return resolved.Problems, nil
}

// Mistakes is [Configs] for the instances of a file. It says nothing if they have none.
func Mistakes(instances []*gateway.Instance) (results []Result) {
	for _, in := range instances {
		for _, problem := range in.Config.Problems {
			results = append(results,
				failed(configCheck, fmt.Sprintf("%s (%s): %s", in.Where, in.Label, problem), correctIt))
		}
	}
	return abridged(results)
}

func abridged(results []Result) []Result {
	if more := len(results) - maxMistakes; more > 0 {
		return append(results[:maxMistakes], failed(configCheck, fmt.Sprintf("and %d more", more), correctIt))
	}
	return results
}
