package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"rate-limiting-go/cmd/ratelimitctl/internal/doctor"
)

const (
	defaultAdminURL = "http://127.0.0.1:8001"
	defaultSocket   = "/run/rate-limiting-go/rate-limiting-go.socket" // as in the systemd unit
)

var doctorParts = []string{"kong", "socket", "redis"}

type doctorFlags struct {
	deployment
	socket, kongUser string
	only             []string
	strict           bool
}

func newDoctor() *cobra.Command {
	var flags doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check Kong, the plugin's socket and Redis, and say how to mend them",
		Long: `Check Kong's Admin API (by default ` + defaultAdminURL + `), its version and that the plugin is loaded;
the plugin server's socket and whether Kong's workers may use it; and Redis's login, topology,
eviction policy and permissions. Run it beside the plugin server. It writes a few keys to Redis,
which expire within seconds. Only failures give exit code 1, unless --strict is set.

` + deploymentHelp,
		Example: `  ratelimitctl doctor --file kong.yml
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
	cmd.Flags().StringVar(&flags.socket, "socket", defaultSocket, "the `path` of the plugin server's socket")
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

	var node doctor.Node
	if slices.Contains(d.only, "kong") {
		admin, err := d.admin(defaultAdminURL)
		if err != nil {
			return nil, err
		}
		node, results = doctor.Kong(cmd.Context(), admin)
	}
	if slices.Contains(d.only, "socket") {
		results = append(results, doctor.Socket(cmd.Context(), d.socket, d.kongUser, node)...)
	}
	if !slices.Contains(d.only, "redis") {
		return results, nil
	}

	all, err := d.redis()
	if errors.Is(err, errNoRedis) {
		return append(results, doctor.Result{
			Check: "redis", Status: doctor.Warning, Detail: "not checked: each node seems to count by itself", Fix: err.Error(),
		}), nil
	} else if err != nil {
		return nil, err
	}
	for _, opts := range all {
		results = append(results, doctor.Redis(cmd.Context(), opts, d.keyPrefix)...)
	}
	return results, nil
}

func printChecks(p page, results []doctor.Result) {
	for _, r := range results {
		p.line("%-8s %-15s %s", r.Status, r.Check, r.Detail)
		if r.Fix != "" {
			p.line("%-8s %-15s %s", "", "  to mend:", r.Fix)
		}
	}
}
