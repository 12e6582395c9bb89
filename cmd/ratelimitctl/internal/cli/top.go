package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
	"rate-limiting-go/plugin/activity"
)

type topFlags struct {
	queryFlags
	count int
	by    string
}

func newTop() *cobra.Command {
	var flags topFlags
	cmd := &cobra.Command{
		Use:   "top [CLIENT]",
		Short: "List the clients that are nearest their limits, busiest or most refused",
		Long: `List the clients that are nearest their limits now, with banned ones first. Each row is a client's
fullest window under one limit. The limit shown is the one that the config gives the client now, or
where that is not known, the one that its last request was held to.

With --by, list instead the clients that led the last minute on all nodes. That needs no scan of Redis.

` + clientHelp,
		Example: `  ratelimitctl top --by refusals --admin http://127.0.0.1:8001
  ratelimitctl top --count 100 --window month --namespace plans --json`,
		Args: withUsage(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.run(cmd, args, func(ctx context.Context, d *quota.Deployment, q quota.Query) error {
				if cmd.Flags().Changed("by") {
					return flags.listLeaders(ctx, cmd, d, q)
				}
				return flags.listFullest(ctx, cmd, d, q)
			})
		},
	}
	cmd.Flags().StringVar(&flags.by, "by", "",
		"rank the last minute's clients in this `order`: rate, refusals or fullness")
	cmd.Flags().IntVarP(&flags.count, "count", "n", 20, "list this `many` clients")
	flags.addWindow(cmd, "only this window")
	flags.add(cmd)
	return cmd
}

func (f *topFlags) listFullest(ctx context.Context, cmd *cobra.Command, d *quota.Deployment, q quota.Query) error {
	top, err := d.Top(ctx, q, f.count)
	if err != nil {
		return err
	}
	err = show(cmd, top, func(p page) {
		if len(top.Clients) == 0 {
			explainNoUsage(ctx, p, d, quota.Period{})
		} else {
			printFullest(p, top.Clients)
		}
	})
	return cmp.Or(err, sayMissing(cmd, top.Missing))
}

func (f *topFlags) listLeaders(ctx context.Context, cmd *cobra.Command, d *quota.Deployment, q quota.Query) error {
	by := activity.Order(f.by)
	leaders, err := d.Leaders(ctx, q, by, f.count)
	if err != nil {
		return err
	}
	result := struct {
		Clients []quota.Leader `json:"clients"`
	}{Clients: leaders}
	return show(cmd, result, func(p page) { printLeaders(p, leaders, by) })
}

func printLeaders(p page, leaders []quota.Leader, by activity.Order) {
	if len(leaders) == 0 {
		p.line("The nodes report no such client in the last minute.")
		return
	}
	headings := map[activity.Order][]string{
		activity.ByRate:     {"REQUESTS IN THE LAST MINUTE"},
		activity.ByRefusals: {"REFUSALS IN THE LAST MINUTE"},
		activity.ByFullness: {"USED", "LIMIT", "WINDOW", "RULE"},
	}
	rows := [][]string{append([]string{"CLIENT", "BY", "NAMESPACE"}, headings[by]...)}
	for _, l := range leaders {
		amount := amountsIn(l.Currency)
		row := []string{l.Name, l.Identifier, l.Namespace, amount(l.Count)}
		if by == activity.ByFullness {
			row = append(row, amount(l.Limit), quota.WindowName(l.Window), cmp.Or(l.Rule, "-"))
		}
		rows = append(rows, row)
	}
	p.table(rows)
}

func printFullest(p page, top []quota.Standing) {
	rows := [][]string{{"CLIENT", "BY", "NAMESPACE", "RULE", "WINDOW", "LIMIT", "USED", "FULL", "RESETS IN", ""}}
	for _, s := range top {
		amount := amountsIn(s.Currency)
		remark := refusal(s.Window)
		if !s.Current && s.Ban == 0 && remark != "" { // the limit may have been raised, or be gone
			remark = "at the limit last applied"
		}
		rows = append(rows, []string{
			s.Client, s.Identifier, s.Namespace, cmp.Or(s.Rule, "-"), quota.WindowName(s.Size),
			amount(s.Limit), amount(s.Used), fmt.Sprint(int64(s.Percent), "%"), duration(s.Reset), remark,
		})
	}
	p.table(rows)
}
