package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"rate-limiting-go/cmd/ratelimitctl/internal/doctor"
	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongadmin"
	"rate-limiting-go/plugin/backpressure"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/ratelimit/config"
)

const defaultAdminURL = "http://127.0.0.1:8001"

var doctorParts = []string{"kong", "socket", "redis"}

type doctorFlags struct {
	deployment
	socket, kongUser, metricsURL string
	only                         []string
	strict                       bool
}

func newDoctor() *cobra.Command {
	var flags doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check Kong, the plugin server and Redis, and say how to fix them",
		Long: `Check the three parts that limiting depends on. Run this on the machine of the plugin server.

  kong     The Admin API (by default ` + defaultAdminURL + `), Kong's version, which front end
           each plugin uses, and the config of each instance.
  socket   That the plugin server answers both front ends, and that Kong's workers can reach it.
  redis    The login, the topology, the eviction policy and the permissions. This writes a few
           keys, which expire within seconds.

With --metrics it also asks the plugin server what it has seen. The exit code is 1 if a check fails,
or with --strict if one warns.

` + deploymentHelp,
		Example: `  ratelimitctl doctor --metrics http://127.0.0.1:9542/metrics
  ratelimitctl doctor --socket /usr/local/kong/rate-limiting-go.socket --only kong,socket
  ratelimitctl doctor --only redis --redis redis://10.0.0.5:26379 --sentinel-master limits`,
		Args:              withUsage(cobra.NoArgs),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			results, err := flags.examine(cmd)
			if err != nil {
				return err
			}
			report := struct {
				Healthy bool            `json:"healthy"`
				Checks  []doctor.Result `json:"checks"`
			}{Checks: results, Healthy: !slices.ContainsFunc(results, func(r doctor.Result) bool {
				return r.Status == doctor.Failed || flags.strict && r.Status == doctor.Warning
			})}
			if err := show(cmd, report, func(p page) { printChecks(p, results) }); err != nil || report.Healthy {
				return err
			}
			return errFindings
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringSliceVar(&flags.only, "only", doctorParts, "the `parts` to check")
	cmd.Flags().BoolVar(&flags.strict, "strict", false, "exit with 1 on warnings too")
	cmd.Flags().StringVar(&flags.socket, "socket", "", "the `path` of the plugin server's socket (default: where Kong looks for it, or the systemd unit's)")
	cmd.Flags().StringVar(&flags.metricsURL, "metrics", "", "the `URL` of the plugin server's metrics, such as http://127.0.0.1:9542/metrics")
	cmd.Flags().StringVar(&flags.kongUser, "kong-user", "", "the `user` that Kong's workers run as, if they cannot be seen from here")
	_ = cmd.RegisterFlagCompletionFunc("only", cobra.FixedCompletions(doctorParts, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	flags.addFlags(cmd)
	return cmd
}

func (d *doctorFlags) examine(cmd *cobra.Command) (results []doctor.Result, err error) {
	if len(d.only) == 0 || slices.ContainsFunc(d.only, func(part string) bool { return !slices.Contains(doctorParts, part) }) {
		return nil, fmt.Errorf("--only takes any of %s", joinSet(slices.Clone(doctorParts)...))
	}
	if err := d.load(cmd); err != nil {
		return nil, err
	}

	ctx := cmd.Context()
	var node doctor.Node
	var admin *kongadmin.Client // nil unless it answers
	if slices.Contains(d.only, "kong") {
		if admin, err = d.admin(defaultAdminURL); err != nil {
			return nil, err
		}
		if node, results = doctor.Kong(ctx, admin); node.Version == "" {
			admin = nil
		} else {
			results = append(results, doctor.Configs(ctx, admin, d.metricsURL != "")...)
		}
	}
	if admin == nil {
		results = append(results, doctor.Mistakes(d.instances())...)
	}
	if d.metricsURL != "" { // before the socket's check, which would count as a connection of Kong's
		results = append(results, doctor.Metrics(ctx, d.metricsURL, node)...)
	}
	if slices.Contains(d.only, "socket") {
		results = append(results, d.examineSockets(ctx, node)...)
	}
	if !slices.Contains(d.only, "redis") {
		return results, nil
	}
	redis, err := d.examineRedis(ctx, admin)
	return append(results, redis...), err
}

func (d *doctorFlags) examineSockets(ctx context.Context, node doctor.Node) []doctor.Result {
	results := doctor.Socket(ctx, doctor.Server{Name: config.Name, Socket: cmp.Or(d.socket, node.SocketHere(config.Name)), WorkerUser: d.kongUser}, node)
	if !node.Uses(backpressure.Name) {
		return results
	}
	other := doctor.Server{Name: backpressure.Name, Socket: node.SocketHere(backpressure.Name), WorkerUser: d.kongUser}
	if _, err := os.Stat(other.Socket); err != nil && !node.IsHere() {
		return append(results, doctor.Result{
			Check: "socket", Status: doctor.Warning, Detail: other.Name + " was not checked, since its socket is not on this machine", Fix: "run this where Kong runs",
		})
	}
	return append(results, doctor.Socket(ctx, other, node)...)
}

// examineRedis checks each Redis that the flags or the file name, or else those of Kong's instances.
func (d *doctorFlags) examineRedis(ctx context.Context, admin *kongadmin.Client) (results []doctor.Result, err error) {
	unchecked := func(detail string, err error) ([]doctor.Result, error) {
		return []doctor.Result{{Check: "redis", Status: doctor.Warning, Detail: "not checked: " + detail, Fix: err.Error()}}, nil
	}
	var running *gateway.Gateway
	if admin != nil && d.file == nil && d.redisURL == "" {
		if running, err = gateway.Fetch(ctx, admin, os.Getenv(fields.RedisURLEnv)); err != nil {
			return unchecked("Kong's config cannot be read", err)
		}
	}
	servers, err := d.servers(running)
	switch {
	case errors.Is(err, errNoRedis):
		return unchecked("each node seems to count by itself", err)
	case err != nil && running != nil:
		return unchecked("Kong's config does not say how to log in", err)
	case err != nil:
		return nil, err
	}
	for _, server := range servers {
		results = append(results, doctor.Redis(ctx, server.Options, d.keyPrefix)...)
	}
	return results, nil
}

func printChecks(p page, results []doctor.Result) {
	for _, r := range results {
		p.line("%-8s %-15s %s", r.Status, r.Check, r.Detail)
		if r.Fix != "" {
			p.line("%-8s %-15s %s", "", "  to fix:", r.Fix)
		}
	}
}
