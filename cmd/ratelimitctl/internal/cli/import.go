package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/importer"
	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/plugin/fields"
)

func newImport() *cobra.Command {
	var flags importFlags
	cmd := &cobra.Command{
		Use:   "import",
		Short: "Carry over the counts of Kong's bundled limiters",
		Long: `Add the counts that rate-limiting and response-ratelimiting keep in Redis to the instances that
replace them, so that nobody gets a fresh quota. Run it just before you apply the migrated file, and
again just after: a second run adds only what the old plugin has counted since the first.

--file is the migrated file. Add --admin if Kong has a database, or if a limit counts by credential,
as the old counters go by ids that only Kong knows. With --admin alone, the counts go to the
instances that Kong runs now. The exit code is 1 if an instance was skipped, if counters were left
over, or if none was found.

` + deploymentHelp,
		Example: `  ratelimitctl import --file kong.new.yml --admin http://127.0.0.1:8001
  ratelimitctl import --file kong.new.yml --from redis://old-redis.internal`,
		Args:              withUsage(cobra.NoArgs),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return flags.run(cmd) },
	}
	flags.addFlags(cmd)
	cmd.Flags().StringVar(&flags.from, "from", "",
		"the `URL` of the old plugin's Redis, if the new one counts in another")
	return cmd
}

type importFlags struct {
	deployment
	from string
}

func (f *importFlags) run(cmd *cobra.Command) error {
	if err := f.load(cmd); err != nil {
		return err
	}
	migrated, running, err := f.gateways(cmd.Context())
	if err != nil {
		return err
	}
	servers, err := f.servers(migrated)
	if err != nil {
		return err
	}
	report := importer.NewReport()
	for _, in := range migrated.Instances {
		counts := func(server quota.Server) bool { return slices.Contains(server.Instances, in) }
		if !slices.ContainsFunc(servers, counts) {
			report.Skipped = append(report.Skipped, in.Where+" ("+in.Label+") counts in each node's memory")
		}
	}
	for _, server := range servers {
		job := importer.Job{KeyPrefix: f.keyPrefix, Instances: server.Instances, Kong: running}
		if err := f.runOn(cmd.Context(), server, job, report); err != nil {
			return fmt.Errorf("importing into Redis at %s: %w", server.Options, err)
		}
	}
	if err := show(cmd, report, func(p page) { printImport(p, report, running.Live) }); err != nil {
		return err
	}
	if len(report.Skipped) > 0 || report.Unmatched > 0 || report.Counters == 0 {
		return errFindings
	}
	return nil
}

// gateways returns the config to import into, and the one that has the entities behind Kong's ids. Before
// the switch the file has the instances, while only the Admin API has the ids.
func (f *importFlags) gateways(ctx context.Context) (migrated, running *gateway.Gateway, err error) {
	admin, err := f.admin("")
	switch {
	case err != nil:
		return nil, nil, err
	case admin == nil && f.file == nil:
		return nil, nil, errors.New("name the migrated file with --file, or the Kong that runs it with --admin")
	case admin == nil:
		return f.file, f.file, nil
	}
	running, err = fetchGateway(ctx, admin)
	if err != nil {
		return nil, nil, err
	}
	migrated = cmp.Or(f.file, running)
	if len(migrated.Instances) == 0 {
		return nil, nil, errors.New("this Kong runs no rate-limiting-go yet: name the migrated file with --file")
	}
	return migrated, running, nil
}

func (f *importFlags) runOn(ctx context.Context, to quota.Server, job importer.Job, report *importer.Report) error {
	client, err := quota.Open(ctx, to.Options)
	if err != nil {
		return err
	}
	defer client.Close()
	job.To = client
	job.From = client
	if f.from != "" {
		job.From, err = f.openOld(ctx)
		if err != nil {
			return err
		}
		defer job.From.Close()
	}
	err = job.Run(ctx, report)
	if err != nil && to.Proxied && f.from == "" {
		return fmt.Errorf("%w\nIf the proxy cannot list keys, name the server that holds the old counters with --from",
			err)
	}
	return err
}

func (f *importFlags) openOld(ctx context.Context) (*redisconn.Client, error) {
	opts, err := fields.ParseRedisURL(f.from)
	if err != nil {
		return nil, errors.New(strings.Replace(err.Error(), fields.RedisURLEnv, "--from", 1))
	}
	client, err := quota.Open(ctx, opts)
	if err != nil {
		return nil, fmt.Errorf("--from %s: %w", opts, err)
	}
	return client, nil
}

func printImport(p page, r *importer.Report, live bool) {
	p.line("Added %s from %s of the old plugin.", plural(int(r.Added), "request"), plural(int(r.Counters), "counter"))
	if len(r.Limits) > 0 {
		rows := [][]string{{"NAMESPACE", "RULE", "COUNTERS", "ADDED"}}
		for _, limit := range r.Limits {
			rows = append(rows,
				[]string{limit.Namespace, limit.Rule, fmt.Sprint(limit.Counters), fmt.Sprint(limit.Added)})
		}
		p.line("")
		p.table(rows)
	}
	notes := r.Skipped
	switch left := plural(int(r.Unmatched), "counter"); {
	case r.Unmatched > 0 && live:
		notes = append(notes, "Left "+left+" for which no instance has the same route, service and window.")
	case r.Unmatched > 0:
		notes = append(notes, "Left "+left+" that could not be placed from the file alone. Run it again with --admin.")
	case r.Counters == 0:
		notes = append(
			notes,
			"This Redis has no counters of a running period. The old plugin may have had policy: local or another "+
				"Redis, which --from can name.",
		)
	}
	p.notes(notes)
}
