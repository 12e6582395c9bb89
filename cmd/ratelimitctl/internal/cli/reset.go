package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
)

func newReset() *cobra.Command {
	var flags queryFlags
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "reset [CLIENT]",
		Short: "Clear what one client has used in the present period, on every node",
		Long: `Clear what one client has used in the present period, with that period's grants and any ban, and
print what was there. Closed periods, kept grants and the counters that it shares with other clients
stay. The exit code is 1 if there was nothing to clear.

` + clientHelp,
		Example: `  ratelimitctl reset alice --dry-run --admin http://127.0.0.1:8001
  ratelimitctl reset --tag org:acme --namespace plans
  ratelimitctl reset --header 'X-Tenant: acme' --namespace payments`,
		Args: withUsage(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.runOnClient(cmd, args, func(ctx context.Context, d *quota.Deployment, q quota.Query) error {
				report, err := d.Reset(ctx, q, dryRun)
				return showChange(cmd, report, err, func(p page) { printCleared(p, report, dryRun) })
			})
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print what would be cleared, and change nothing")
	flags.add(cmd)
	return cmd
}

// showChange prints what a call has changed, even if it then failed, and returns how the command ends.
func showChange(cmd *cobra.Command, report *quota.Report, failure error, text func(page)) error {
	if failure != nil && (report == nil || len(report.Limits) == 0) {
		return failure
	}
	err := show(cmd, report, func(p page) {
		text(p)
		p.list("Not reached:", report.Unchecked)
		p.notes(report.Notes)
	})
	err = cmp.Or(failure, err, incompleteIf(report.Unchecked))
	if err == nil && len(report.Limits) == 0 {
		return errFindings
	}
	return err
}

func printCleared(p page, r *quota.Report, dryRun bool) {
	counters := 0
	for _, limit := range r.Limits {
		counters += max(len(limit.Windows), 1)
	}
	lifted := "lifted"
	switch {
	case counters == 0:
		p.line("Found no counters for %s, so nothing was cleared.", r.Client)
	case dryRun:
		p.line("Would clear %s of %s. Nothing was changed.", plural(counters, "counter"), r.Client)
		lifted = "would lift"
	default:
		p.line("Cleared %s of %s.", plural(counters, "counter"), r.Client)
	}
	for _, limit := range r.Limits {
		printLimit(p, limit, liftedBan(lifted))
	}
}

// liftedBan returns the remark on a window whose ban is ended.
func liftedBan(verb string) func(quota.Window) string {
	return func(w quota.Window) string {
		if w.Ban == 0 {
			return ""
		}
		return verb + " a ban with " + duration(w.Ban) + " left"
	}
}
