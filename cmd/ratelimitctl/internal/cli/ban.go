package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
	"rate-limiting-go/limiter"
)

func newBan() *cobra.Command {
	var flags queryFlags
	var length time.Duration
	cmd := &cobra.Command{
		Use:   "ban [CLIENT] --for TIME",
		Short: "Refuse one client for a time, on every node",
		Long: `Refuse one client for a time, in each limit that counts that client by itself. The limit need not have
ban_seconds. A second ban replaces the first.

` + clientHelp,
		Example: `  ratelimitctl ban alice --for 1h --admin http://127.0.0.1:8001
  ratelimitctl ban --ip 203.0.113.7 --for 7d --file kong.yml`,
		Args: withUsage(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !cmd.Flags().Changed("for") {
				return usageError(cmd, errors.New("say how long the ban lasts, as in --for 1h"))
			}
			return flags.runOnClient(cmd, args, func(ctx context.Context, d *quota.Deployment, q quota.Query) error {
				report, err := d.Ban(ctx, q, length)
				return showChange(cmd, report, err, func(p page) {
					p.line("Banned %s until %s.", report.Client, inUTC(report.Limits[0].BannedUntil))
					for _, limit := range report.Limits {
						printLimit(p, limit, refusal)
					}
				})
			})
		},
	}
	cmd.Flags().Func("for",
		"how long the ban lasts: a `time` such as 90s, 15m, 1h or 7d", func(text string) (err error) {
			length, err = parseLength(text)
			return err
		})
	flags.add(cmd)
	return cmd
}

// parseLength is [time.ParseDuration] with whole days too.
func parseLength(text string) (time.Duration, error) {
	if digits, inDays := strings.CutSuffix(text, "d"); inDays {
		if days, err := strconv.ParseUint(digits, 10, 16); err == nil {
			return time.Duration(days) * limiter.Day, nil
		}
	}
	length, err := time.ParseDuration(text)
	if err != nil {
		return 0, errors.New("give a time with its unit, such as 90s, 15m, 1h or 7d")
	}
	return length, nil
}

func newUnban() *cobra.Command {
	var flags queryFlags
	cmd := &cobra.Command{
		Use:   "unban [CLIENT]",
		Short: "Lift one client's bans, on every node",
		Long: `Lift one client's bans, whether a limit or an operator began them. What the client has used stays.

` + clientHelp,
		Example: `  ratelimitctl unban alice --admin http://127.0.0.1:8001`,
		Args:    withUsage(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.runOnClient(cmd, args, func(ctx context.Context, d *quota.Deployment, q quota.Query) error {
				report, err := d.Unban(ctx, q)
				return showChange(cmd, report, err, func(p page) {
					p.line("Lifted %s of %s.", plural(len(report.Limits), "ban"), report.Client)
					for _, limit := range report.Limits {
						printLimit(p, limit, liftedBan("lifted"))
					}
				})
			})
		},
	}
	flags.add(cmd)
	return cmd
}

func newBans() *cobra.Command {
	var flags queryFlags
	cmd := &cobra.Command{
		Use:     "bans [CLIENT]",
		Short:   "List the clients that are banned",
		Long:    "List the bans that are running, with the one that ends last first.\n\n" + clientHelp,
		Example: `  ratelimitctl bans --admin http://127.0.0.1:8001`,
		Args:    withUsage(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.run(cmd, args, func(ctx context.Context, d *quota.Deployment, q quota.Query) error {
				list, err := d.AllBans(ctx, q)
				if err != nil {
					return err
				}
				slices.SortFunc(list.Bans, func(a, b quota.Ban) int {
					return cmp.Or(b.Until.Compare(a.Until), cmp.Compare(a.Client, b.Client))
				})
				err = show(cmd, list, func(p page) { printBans(p, list.Bans) })
				return cmp.Or(err, sayMissing(cmd, list.Missing))
			})
		},
	}
	flags.add(cmd)
	return cmd
}

func printBans(p page, bans []quota.Ban) {
	if len(bans) == 0 {
		p.line("Found no bans.")
		return
	}
	rows := [][]string{{"CLIENT", "BY", "NAMESPACE", "RULE", "UNTIL"}}
	for _, ban := range bans {
		row := []string{ban.Client, ban.Identifier, ban.Namespace, cmp.Or(ban.Rule, "-"), inUTC(ban.Until)}
		if ban.DryRun {
			row = append(row, "(dry run)")
		}
		rows = append(rows, row)
	}
	p.table(rows)
}
