package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
)

type usageFlags struct {
	queryFlags
	period          quota.Period
	previous, asCSV bool
}

func newUsage() *cobra.Command {
	var flags usageFlags
	cmd := &cobra.Command{
		Use:   "usage [CLIENT]",
		Short: "List what each client has used, for a bill",
		Long: `List what each client has used, with a row for each client and window. Name a client to list only
its rows. Rows are printed as Redis yields them, in no set order. A row's limit is the one that was
last applied, so a change of plan shows after the client's next request.

--period 2026-11 lists each client's month that began in November. Redis keeps the last 13 periods.
If any rows cannot be read, standard error says which, and the exit code is 2.

` + clientHelp,
		Example: `  ratelimitctl usage --period 2026-11 --csv --admin http://127.0.0.1:8001 > november.csv
  ratelimitctl usage --previous --window month --json --file kong.yml
  ratelimitctl usage alice --period 2026 --window month --file kong.yml`,
		Args: withUsage(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			if flags.asCSV && wantsJSON(cmd) {
				return errors.New("give --csv or --json, not both")
			}
			if flags.previous {
				flags.period = quota.Previous
			}
			return flags.run(cmd, args, func(ctx context.Context, d *quota.Deployment, q quota.Query) error {
				return flags.list(ctx, cmd, d, q)
			})
		},
	}
	cmd.Flags().Func("period", "list the periods that began in this `month`, day or year", flags.setPeriod)
	cmd.Flags().BoolVar(&flags.previous, "previous", false, "list the period before the present one")
	cmd.Flags().BoolVar(&flags.asCSV, "csv", false, "print the rows as CSV")
	cmd.MarkFlagsMutuallyExclusive("period", "previous")
	flags.addWindow(cmd, "only this window")
	flags.add(cmd)
	return cmd
}

func (f *usageFlags) setPeriod(text string) (err error) {
	if text == "" { // an unset shell variable must not bill the present period
		return errors.New("it is empty")
	}
	f.period, err = quota.ParsePeriod(text)
	return err
}

func (f *usageFlags) list(ctx context.Context, cmd *cobra.Command, d *quota.Deployment, q quota.Query) error {
	out := bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10)
	var rows rowWriter = &textRows{out: out}
	if f.asCSV {
		rows = csvRows{CSV: quota.NewCSV(out)}
	} else if wantsJSON(cmd) {
		rows = &jsonRows{out: out}
	}
	count := 0
	missing, err := d.Usage(ctx, q, f.period, func(row *quota.Row) error {
		count++
		return rows.Write(row)
	})
	if err != nil && count > 0 {
		return fmt.Errorf("the list is incomplete: %w", err)
	}
	if err != nil {
		return err
	}
	if count == 0 {
		explainNoUsage(ctx, page{out: cmd.ErrOrStderr()}, d, f.period)
	}
	return cmp.Or(rows.end(missing), out.Flush(), sayMissing(cmd, missing))
}

func explainNoUsage(ctx context.Context, p page, d *quota.Deployment, period quota.Period) {
	connections, _ := d.Connections(ctx) // they have just been used
	for _, c := range connections {
		p.line("Found no usage in %s. This looked under the prefix %q in database %d of %s.",
			period, c.Prefix, c.Database, c.Options)
	}
}

// sayMissing tells standard error what a list lacks, and returns how the command ends.
func sayMissing(cmd *cobra.Command, missing quota.Missing) error {
	page{out: cmd.ErrOrStderr()}.list("Missing from the list:", missing)
	return incompleteIf(missing)
}
