package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/ratelimit/config"
)

type grantFlags struct {
	queryFlags
	grant  quota.Grant
	revoke string
}

func newGrant() *cobra.Command {
	var flags grantFlags
	cmd := &cobra.Command{
		Use:   "grant [CLIENT] {AMOUNT | --revoke ID}",
		Short: "Give one client more than its limit, or take that back",
		Long: `Raise one client's limit by AMOUNT until the present window ends, or with --keep until it is spent.
What the client has used stays as it is, and grants add up. If the consumer counts with its
organisation, the grant goes to the organisation. For a limit in money, write an amount such as 50USD.

The grant goes to the client's longest window, and to the main limit before a rule. If that leaves
several, the command lists them and grants nothing.

` + clientHelp,
		Example: `  ratelimitctl grant alice 5000 --id order-1042 --admin http://127.0.0.1:8001
  ratelimitctl grant --tag team:search 50USD --keep --admin http://127.0.0.1:8001
  ratelimitctl grant alice --revoke order-1042 --admin http://127.0.0.1:8001`,
		Args: withUsage(cobra.MaximumNArgs(2)),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("revoke") {
				return flags.runRevoke(cmd, args)
			}
			return flags.runGrant(cmd, args)
		},
	}
	cmd.Flags().StringVar(&flags.grant.ID, "id", "",
		"the grant's `id`, such as an order number; the same id grants once")
	cmd.Flags().BoolVar(&flags.grant.Keep, "keep", false, "what is left of the grant passes on to the next period")
	cmd.Flags().StringVar(&flags.revoke, "revoke", "", "take back what is left of the grant with this `id`")
	flags.addWindow(cmd, "the window to add to")
	flags.add(cmd)
	for _, other := range []string{"id", "keep", "window"} {
		cmd.MarkFlagsMutuallyExclusive("revoke", other)
	}
	return cmd
}

func (f *grantFlags) runGrant(cmd *cobra.Command, args []string) error {
	if cmd.Flags().Changed("id") && f.grant.ID == "" { // an unset shell variable must not let a retry grant twice
		return errors.New("--id is empty")
	}
	if len(args) == 0 {
		return usageError(cmd, errAmount)
	}
	last := len(args) - 1
	err := f.readAmount(args[last])
	if err != nil {
		return usageError(cmd, err)
	}
	return f.runOnClient(cmd, args[:last], func(ctx context.Context, d *quota.Deployment, q quota.Query) error {
		granted, err := d.Grant(ctx, q, f.grant)
		if err != nil {
			return err
		}
		return showGranted(cmd, granted, aboutGrant(granted))
	})
}

var errAmount = fmt.Errorf("the last argument must be a whole number from 1 to %d, or money such as 12.50USD",
	int64(limiter.MaxLimit))

func (f *grantFlags) readAmount(text string) error {
	number := strings.TrimRightFunc(text, unicode.IsLetter)
	currency := strings.ToUpper(text[len(number):])
	amount, err := config.ParseAmount(text, currency)
	if err != nil || amount < 1 || amount > limiter.MaxLimit {
		return errAmount
	}
	f.grant.Amount = amount
	f.grant.Currency = currency
	f.grant.NotMoney = currency == ""
	return nil
}

func aboutGrant(g *quota.Granted) string {
	amount := config.FormatAmount(g.Amount, g.Limit.Currency)
	to := cmp.Or(g.Limit.SharedBy, g.Client)
	switch {
	case g.Repeated:
		return fmt.Sprintf("The grant %s of %s to %s was made before, so nothing was added.", g.ID, amount, to)
	case g.Keep:
		return fmt.Sprintf("Granted %s to %s, until it is spent. The grant's id is %s.", amount, to, g.ID)
	}
	return fmt.Sprintf("Granted %s to %s, until %s. The grant's id is %s.", amount, to, inUTC(g.Until), g.ID)
}

func (f *grantFlags) runRevoke(cmd *cobra.Command, args []string) error {
	if len(args) > 1 {
		return usageError(cmd, errors.New("--revoke takes back all that is left of a grant, so give no amount"))
	}
	return f.runOnClient(cmd, args, func(ctx context.Context, d *quota.Deployment, q quota.Query) error {
		g, err := d.Revoke(ctx, q, f.revoke)
		if err != nil {
			return err
		}
		if g.Repeated {
			return showGranted(cmd, g, fmt.Sprintf("The grant %s was revoked before, so nothing was changed.", g.ID))
		}
		amount := amountsIn(g.Limit.Currency)
		return showGranted(cmd, g, fmt.Sprintf("Revoked the grant %s of %s: took back %s of %s.",
			g.ID, cmp.Or(g.Limit.SharedBy, g.Client), amount(g.Revoked), amount(g.Amount)))
	})
}

func showGranted(cmd *cobra.Command, granted *quota.Granted, summary string) error {
	return show(cmd, granted, func(p page) {
		p.line("%s", summary)
		printLimit(p, granted.Limit, refusal)
		p.notes(granted.Notes)
	})
}
