package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
	"rate-limiting-go/plugin/activity"
)

func newInspect() *cobra.Command {
	var flags queryFlags
	cmd := &cobra.Command{
		Use:   "inspect [CLIENT]",
		Short: "Show one client's usage, and why it is refused",
		Long: `Show what one client has used in each window, and whether its next request would be refused.
Inspecting uses no quota. The exit code is 1 if the client is being refused, and 0 only if every
limit was checked and has room. Any limit that could not be checked is listed, with what it needs.

` + clientHelp,
		Example: `  ratelimitctl inspect alice --admin http://127.0.0.1:8001
  ratelimitctl inspect alice --ip 203.0.113.7 --file kong.yml --json
  ratelimitctl inspect --ip 203.0.113.7 --redis redis://10.0.0.5 --cluster
  ratelimitctl inspect --body email=ada@example.com --route login --file kong.yml
  ratelimitctl inspect --header apikey < key.txt`,
		Args: withUsage(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.runOnClient(cmd, args, func(ctx context.Context, d *quota.Deployment, q quota.Query) error {
				report, err := d.Inspect(ctx, q)
				if err != nil {
					return err
				}
				err = show(cmd, report, func(p page) {
					printStanding(p, report, flags.file != nil && !flags.hasAdmin())
				})
				if err != nil {
					return err
				}
				if report.Refused {
					return errFindings
				}
				return incompleteIf(report.Unchecked)
			})
		},
	}
	flags.add(cmd)
	return cmd
}

func printStanding(p page, r *quota.Report, fromFile bool) {
	used := slices.ContainsFunc(r.Limits, func(limit quota.Limit) bool { return !limit.Unused })
	switch {
	case r.Refused:
		p.line("%s is being refused.", r.Client)
	case len(r.Unchecked) > 0 && !used:
		p.line("Found no counters for %s, but not every limit could be checked.", r.Client)
	case len(r.Unchecked) > 0:
		p.line("The counters below have room for %s, but not every limit could be checked.", r.Client)
	case !used:
		p.line("Found no counters for %s, so it has used nothing.", r.Client)
	default:
		p.line("%s is within its limits.", r.Client)
	}
	stale := "no longer in Kong's config"
	if fromFile {
		stale = "no longer in the file"
	}
	for _, limit := range r.Limits {
		printLimit(p, limit, func(w quota.Window) string {
			if w.Stale {
				return stale
			}
			return refusal(w)
		})
		printGrants(p, limit)
		printHistory(p, limit)
	}
	printRefusals(p, r.Refusals)
	p.list("Not checked:", r.Unchecked)
	p.notes(r.Notes)
}

func printRefusals(p page, refusals []activity.Refusal) {
	if len(refusals) == 0 {
		return
	}
	rows := [][]string{{"LATEST", "TIMES", "REASON", "NAMESPACE", "RULE", "BY", "REQUEST ID"}}
	for _, r := range refusals {
		rows = append(rows, []string{
			inUTC(r.Time), fmt.Sprint(r.Count), r.Reason, r.Namespace, cmp.Or(r.Rule, "-"), r.Identifier, r.RequestID,
		})
	}
	p.line("")
	p.line("Recent refusals, from a sample:")
	p.table(rows)
}
