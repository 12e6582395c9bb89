package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"rate-limiting-go/cmd/ratelimitctl/internal/konglog"
	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
	"rate-limiting-go/cmd/ratelimitctl/internal/replay"
)

const progressInterval = 5 * time.Second

type replayFlags struct {
	fileName       string
	top, lookahead int
	maxRefused     float64
}

func newReplay() *cobra.Command {
	var flags replayFlags
	cmd := &cobra.Command{
		Use:   "replay --file FILE LOG...",
		Short: "Show whom a proposed config would have refused, and suggest limits",
		Long: `Run the output of Kong's file-log plugin through the limits in a Kong file, offline. Show who
would be refused and each client's rate, and suggest a limit for each window.

Pass each node's log as a LOG of its own; "-" is standard input. A request that Kong answered early,
such as with 401, counts only under rate-limiting-go-preauth. A request that a limiter refused at the
time is tried again. The exit code is 1 if more than --max-refused percent would be refused, and
2 if the log does not tell all that the limits read.`,
		Example: `  ratelimitctl replay --file proposed.yml node1.log node2.log
  zcat kong.log.gz | ratelimitctl replay --file proposed.yml -
  ratelimitctl replay --file proposed.yml --max-refused 0.5 --json kong.log`,
		Args: withUsage(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, names []string) error {
			report, err := flags.run(cmd, names)
			if err != nil {
				return err
			}
			if flags.top > 0 && (cmd.Flags().Changed("top") || !wantsJSON(cmd)) {
				for i, limit := range report.Limits {
					report.Limits[i].Clients = limit.Clients[:min(flags.top, len(limit.Clients))]
				}
			}
			err = show(cmd, report, func(p page) { printReplay(p, report) })
			if err == nil && percent(report.Refused+report.Forbidden, report.Requests) > flags.maxRefused {
				return errFindings
			}
			return cmp.Or(err, incompleteIf(report.Unchecked))
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVarP(&flags.fileName, "file", "f", "",
		"the decK, DB-less or KongPlugin `file` with the proposed limits")
	cmd.Flags().IntVar(&flags.top, "top", 10,
		"list this `many` clients of each limit, or with 0 all; --json lists all by default")
	cmd.Flags().Float64Var(&flags.maxRefused, "max-refused", 100,
		"exit with 1 if more than this `percent` of the requests would be refused")
	cmd.Flags().IntVar(&flags.lookahead, "lookahead", replay.DefaultLookahead,
		"hold this `many` requests in memory, to sort them by when they began")
	_ = cmd.RegisterFlagCompletionFunc("file", completeKongFiles) // the flag exists
	return cmd
}

func (f *replayFlags) run(cmd *cobra.Command, names []string) (*replay.Report, error) {
	inputs := append([]string{f.fileName}, names...)
	switch {
	case f.fileName == "":
		return nil, usageError(cmd, errors.New("name the proposed config with --file"))
	case f.top < 0 || f.lookahead < 0:
		return nil, errors.New("--top and --lookahead must not be negative")
	case !(f.maxRefused >= 0 && f.maxRefused <= 100):
		return nil, errors.New("--max-refused is a percentage from 0 to 100")
	case len(slices.Compact(slices.Sorted(slices.Values(inputs)))) < len(inputs):
		return nil, errors.New("an input is named twice: name each file, and standard input, once")
	}
	file, kong, err := loadGateway(cmd, f.fileName)
	if err != nil {
		return nil, err
	}

	progress := &progress{page: page{cmd.ErrOrStderr()}, pace: rate.Sometimes{Interval: progressInterval}}
	opts := replay.Options{File: file, Gateway: kong, Lookahead: f.lookahead, Progress: progress.print}
	for _, name := range names {
		if name == "-" {
			opts.Logs = append(opts.Logs, konglog.Open("stdin", io.TeeReader(cmd.InOrStdin(), progress)))
			continue
		}
		in, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer in.Close()
		if info, err := in.Stat(); err == nil {
			progress.size += info.Size()
		}
		opts.Logs = append(opts.Logs, konglog.Open(name, io.TeeReader(in, progress)))
	}
	return replay.Run(cmd.Context(), opts)
}

// progress counts the bytes that are written to it, and tells how far a replay has come.
type progress struct {
	page
	pace       rate.Sometimes
	read, size int64 // a pipe adds nothing to size
}

func (p *progress) Write(read []byte) (int, error) {
	p.read += int64(len(read))
	return len(read), nil
}

func (p *progress) print(records int) {
	p.pace.Do(func() {
		if p.read > p.size {
			p.line("read %d requests", records)
		} else {
			p.line("read %d requests, %d%%", records, 100*p.read/p.size)
		}
	})
}

func percent(part, whole int) float64 { return 100 * float64(part) / float64(whole) }

func printReplay(p page, r *replay.Report) {
	p.line("%s from %s to %s UTC",
		plural(r.Requests, "request"), r.From.Format(time.DateTime), r.To.Format(time.DateTime))
	var totals [][]string
	for i, total := range []struct {
		count int
		what  string
	}{
		{r.Refused, "would be refused"},
		{r.Forbidden, "would be refused for their identity, as with 403"},
		{r.Delayed, "would be delayed"},
		{r.Unlimited, "would be bypassed or have no limit"},
		{r.RefusedInLog, "were refused by a limiter at the time"},
	} {
		if total.count > 0 || i == 0 {
			totals = append(totals,
				[]string{fmt.Sprint(total.count), fmt.Sprintf("%.2f%%", percent(total.count, r.Requests)), total.what})
		}
	}
	p.table(totals)
	if r.Unreached > 0 {
		p.line("Left out: %s that Kong answered before they reached a limiter.", plural(r.Unreached, "request"))
	}
	titles := map[string]int{}
	for _, limit := range r.Limits {
		titles[titleOf(limit)]++
	}
	for _, limit := range r.Limits {
		title := titleOf(limit)
		if titles[title] > 1 { // tags or expressions give some clients other numbers
			title += ", limit " + numbersOf(limit)
		}
		p.line("")
		printReplayedLimit(p, title, limit)
	}
	p.list("Not replayed:", r.Unchecked)
	p.notes(r.Notes)
}

func titleOf(l replay.Limit) string {
	return joinSet(l.Scope, labelled("group", l.Group), labelled("rule", l.Rule))
}

func numbersOf(l replay.Limit) string {
	var numbers []string
	for _, w := range l.Windows {
		numbers = append(numbers, fmt.Sprint(w.Limit))
	}
	return strings.Join(numbers, " and ")
}

func printReplayedLimit(p page, title string, l replay.Limit) {
	p.line("%s: refuses %d of %s", title, l.ClientsRefused, plural(l.ClientsSeen, "client"))
	headings := []string{"CLIENT", "REQUESTS", "REFUSED"}
	for _, w := range l.Windows {
		headings = append(headings, "P99/"+quota.WindowName(w.Size), "PEAK")
	}
	rows := [][]string{append(headings, "FIRST SEEN")}
	for _, c := range l.Clients {
		row := []string{c.Client, fmt.Sprint(c.Requests), fmt.Sprint(c.Refused)}
		for _, rate := range c.Rates {
			row = append(row, fmt.Sprint(rate.P99), fmt.Sprint(rate.Peak))
		}
		rows = append(rows, append(row, c.FirstSeen))
	}
	p.table(rows)
	if more := l.ClientsSeen - len(l.Clients); more > 0 {
		p.line("  and %d more; --top 0 lists all", more)
	}
	if l.Overage > 0 {
		p.line("  Served as overage: %s", plural(l.Overage, "request"))
	}
	for _, w := range l.Windows {
		p.line("  Suggested limit per %s: %d (the file has %d; 99%% of clients have a p99 of at most %d)",
			quota.WindowName(w.Size), w.Suggested, w.Limit, w.P99)
		if w.Outliers > 0 {
			p.line("    That leaves out %s far above the rest.", plural(w.Outliers, "client"))
		}
	}
}
