package cli

import (
	"cmp"
	"fmt"
	"time"

	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
	"rate-limiting-go/plugin/ratelimit/config"
)

// amountsIn returns a function that spells amounts: as money if there is a currency.
func amountsIn(currency string) func(int64) string {
	return func(amount int64) string { return config.FormatAmount(amount, currency) }
}

// printLimit prints a limit's heading and its windows. remark gives the last column of each.
func printLimit(p page, limit quota.Limit, remark func(quota.Window) string) {
	amount := amountsIn(limit.Currency)
	whose := cmp.Or(labelled("counter of", limit.SharedBy), labelled("on", limit.Place), "by "+limit.Identifier)
	if limit.Cost > 1 {
		whose += ", a request costs " + amount(limit.Cost)
	}
	p.line("")
	p.line("%s", joinSet(limit.Scope, "namespace "+limit.Namespace,
		labelled("group", limit.Group), labelled("rule", limit.Rule), whose))
	if len(limit.Windows) == 0 {
		p.line("  banned until %s", inUTC(limit.BannedUntil))
		return
	}

	rows := [][]string{{"WINDOW", "TYPE", "LIMIT", "USED", "REMAINING", "RESETS IN", ""}}
	for _, w := range limit.Windows {
		allowed, used := amount(w.Limit), amount(w.Used)
		if w.Burst > 0 {
			allowed += " (burst " + amount(w.Burst) + ")"
		}
		if w.Granted > 0 {
			allowed += " (" + amount(w.Granted) + " granted)"
		}
		if w.Overage > 0 {
			used += " (" + amount(w.Overage) + " overage)"
		}
		reset := duration(w.Reset)
		if limit.Unused {
			reset = "-"
		}
		rows = append(rows, []string{
			quota.WindowName(w.Size), w.Type, allowed, used, amount(w.Remaining), reset, remark(w),
		})
	}
	p.table(rows)
}

func printGrants(p page, limit quota.Limit) {
	if len(limit.Grants) == 0 {
		return
	}
	amount := amountsIn(limit.Currency)
	rows := [][]string{{"GRANT", "MADE", "AMOUNT", "LEFT", ""}}
	for _, g := range limit.Grants {
		var remark string
		if g.Revoked {
			remark = "revoked"
		} else if g.Keep {
			remark = "kept"
		}
		rows = append(rows, []string{g.ID, inUTC(g.At), amount(g.Amount), amount(g.Left), remark})
	}
	p.line("")
	p.table(rows)
}

// recentPeriods is how many past periods of a window are printed. JSON has them all.
const recentPeriods = 3

func printHistory(p page, limit quota.Limit) {
	amount := amountsIn(limit.Currency)
	rows := [][]string{{"EARLIER", "SINCE", "LIMIT", "USED", "OVERAGE"}}
	for _, w := range limit.Windows {
		for _, past := range w.History[:min(len(w.History), recentPeriods)] {
			rows = append(rows, []string{
				quota.WindowName(w.Size), past.Start.Format(time.DateOnly),
				amount(past.Limit), amount(past.Used), amount(past.Overage),
			})
		}
	}
	if len(rows) > 1 {
		p.line("")
		p.table(rows)
	}
}

// refusal says for how long a window refuses requests, if it does.
func refusal(w quota.Window) string {
	wait := "for " + duration(w.RetryAfter)
	if w.RetryAfter == quota.Never {
		wait = "until the limit is raised"
	}
	switch {
	case w.RetryAfter == 0:
		return ""
	case w.DryRun:
		return "would refuse " + wait + " (dry run)"
	case w.Ban > 0 && w.Ban == w.RetryAfter:
		return "banned " + wait
	case w.Ban > 0:
		return "banned for " + duration(w.Ban) + ", and refuses " + wait
	}
	return "refuses " + wait
}

// duration spells a time in days and hours if it is two days or more.
func duration(seconds int64) string {
	const hour, day = 3600, 86400
	if seconds >= 2*day {
		return fmt.Sprintf("%dd%dh", seconds/day, seconds%day/hour)
	}
	return (time.Duration(seconds) * time.Second).String()
}

func inUTC(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }
