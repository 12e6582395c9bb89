package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
)

const clientHelp = `CONSUMER is a username or an id. A username is looked up through --admin, or else in --file; with
neither, its id is taken to be the one that DB-less Kong derives. Other clients are named by flags,
and several together name a compound identity.

` + deploymentHelp

func newInspect() *cobra.Command {
	var flags queryFlags
	cmd := &cobra.Command{
		Use:   "inspect [CONSUMER]",
		Short: "Show one client's usage, and why it is refused",
		Long: `Show one client's usage in each window, as Redis has it, without using any quota. The exit code
is 1 if a window would refuse its next request.

` + clientHelp,
		Example: `  ratelimitctl inspect alice --file kong.yml
  ratelimitctl inspect alice --admin http://127.0.0.1:8001 --json
  ratelimitctl inspect --ip 203.0.113.7 --redis redis://10.0.0.5 --cluster
  ratelimitctl inspect --claim sub=user-17 --route orders
  ratelimitctl inspect --header apikey < key.txt`,
		RunE: func(cmd *cobra.Command, args []string) error {
			query, err := flags.query(cmd, args)
			if err != nil {
				return err
			}
			report, err := quota.Inspect(cmd.Context(), query)
			if err != nil {
				return err
			}
			if err := show(cmd, report, func(p page) { printUsage(p, report) }); err != nil || !report.Refused {
				return err
			}
			return errFindings
		},
	}
	flags.add(cmd)
	return cmd
}

func newReset() *cobra.Command {
	var flags queryFlags
	cmd := &cobra.Command{
		Use:   "reset [CONSUMER]",
		Short: "Clear one client's counters on every node",
		Long: `Clear the counters that inspect shows for one client, and print them. Synchronous limits admit the
client at once, and batched ones within about one sync_rate. The exit code is 1 if there was
nothing to clear.

` + clientHelp,
		Example: `  ratelimitctl reset alice --file kong.yml
  ratelimitctl reset --header 'X-Tenant: acme' --namespace payments`,
		RunE: func(cmd *cobra.Command, args []string) error {
			query, err := flags.query(cmd, args)
			if err != nil {
				return err
			}
			report, err := quota.Reset(cmd.Context(), query)
			if err == nil || len(report.Limits) > 0 {
				err = errors.Join(err, show(cmd, report, func(p page) { printCleared(p, report) }))
			}
			if err == nil && len(report.Limits) == 0 {
				return errFindings
			}
			return err
		},
	}
	flags.add(cmd)
	return cmd
}

// queryFlags are the flags that inspect and reset share.
type queryFlags struct {
	deployment
	terms     []quota.Term // in the order given, which is that of a compound identity's parts
	namespace string
	rules     []string
}

func (q *queryFlags) add(cmd *cobra.Command) {
	cmd.Args, cmd.ValidArgsFunction = withUsage(cobra.MaximumNArgs(1)), cobra.NoFileCompletions
	flags := cmd.Flags()
	flags.SortFlags = false
	for _, flag := range []struct {
		by    quota.By
		usage string
	}{
		{quota.ByConsumer, "a consumer's `username` or id, as the argument is"},
		{quota.ByCustomID, "a consumer's `custom_id`"},
		{quota.ByCredential, "a credential's `id`"},
		{quota.ByIP, "a client's `address`"},
		{quota.ByHeader, "an identity header, as `'Name: value'`; with only a name, the value is read from standard input"},
		{quota.ByClaim, "a JWT claim, as `name=value`; repeat it for each of jwt_claims, in order"},
		{quota.ByGroup, "a consumer group's `name`, for the counters that its members share"},
		{quota.ByRoute, "a route's `name` or id"},
		{quota.ByService, "a service's `name` or id"},
		{quota.ByPath, "the `path` of a limit by path"},
		{quota.ByIdentity, "an audit record's fields, as `identifier=identity`"},
	} {
		flags.Func(string(flag.by), flag.usage, func(text string) error {
			q.terms = append(q.terms, quota.Term{By: flag.by, Text: text})
			return nil
		})
	}
	flags.StringVar(&q.namespace, "namespace", "", "only the limits in this `namespace`")
	flags.StringArrayVar(&q.rules, "rule", nil, "the `name` of a rule in --namespace, where Redis cannot be searched; may be repeated")
	q.addFlags(cmd)
}

func (q *queryFlags) query(cmd *cobra.Command, args []string) (query quota.Query, err error) {
	switch {
	case cmd.Flags().Changed("namespace") && q.namespace == "": // an unset shell variable must not widen a reset
		return query, errors.New("--namespace is empty")
	case len(q.rules) > 0 && q.namespace == "":
		return query, errors.New("--rule needs --namespace")
	}
	if len(args) > 0 {
		q.terms = slices.Insert(q.terms, 0, quota.Term{By: quota.ByConsumer, Text: args[0]})
	}
	if err := q.load(cmd); err != nil {
		return query, err
	}
	stdin := bufio.NewScanner(cmd.InOrStdin())
	for i, term := range q.terms {
		if term.By == quota.ByHeader && !strings.Contains(term.Text, ":") && stdin.Scan() {
			q.terms[i].Text += ":" + stdin.Text()
		}
	}

	directory := &quota.Directory{File: q.file, Instances: q.instances}
	query = quota.Query{Directory: directory, KeyPrefix: q.keyPrefix, Namespace: q.namespace, Rules: q.rules}
	if directory.Admin, err = q.admin(""); err != nil {
		return query, err
	}
	if query.Client, err = directory.Client(cmd.Context(), q.terms); err != nil {
		return query, err
	}
	query.Redis, err = q.redis()
	return query, err
}

func printUsage(p page, r *quota.Report) {
	switch {
	case len(r.Limits) == 0:
		p.line("Found no counters for %s.", r.Client)
	case r.Refused:
		p.line("%s is being refused.", r.Client)
	default:
		p.line("%s is within its limits.", r.Client)
	}
	printLimits(p, r, []string{"REMAINING", "RESETS IN"}, func(w quota.Window) []string {
		verdict := ""
		if w.Stale {
			verdict = "no longer in the file"
		} else if w.RetryAfter > 0 {
			verdict = "refuses for " + duration(w.RetryAfter)
		}
		return []string{fmt.Sprint(w.Remaining), duration(w.Reset), verdict}
	})
}

func printCleared(p page, r *quota.Report) {
	counters := 0
	for _, limit := range r.Limits {
		counters += len(limit.Windows)
	}
	if counters == 0 {
		p.line("Found no counters for %s, so nothing was cleared.", r.Client)
	} else {
		p.line("Cleared %s of %s.", plural(counters, "counter"), r.Client)
	}
	printLimits(p, r, nil, func(quota.Window) []string { return nil })
}

// printLimits prints a table for each limit, with further columns of the caller's, and then the notes.
func printLimits(p page, r *quota.Report, headings []string, cells func(quota.Window) []string) {
	for _, limit := range r.Limits {
		p.line("")
		p.line("%s", joinSet(limit.Scope, "namespace "+limit.Namespace, labelled("rule", limit.Rule), cmp.Or(labelled("on", limit.Place), "by "+limit.Identifier)))
		rows := [][]string{append([]string{"WINDOW", "TYPE", "LIMIT", "USED"}, headings...)}
		for _, w := range limit.Windows {
			size := fmt.Sprint(w.Limit)
			if w.Burst > 0 {
				size += fmt.Sprintf(" (burst %d)", w.Burst)
			}
			rows = append(rows, append([]string{windowName(w.Size), w.Type, size, fmt.Sprint(w.Used)}, cells(w)...))
		}
		p.table(rows)
	}
	p.notes(r.Notes)
}

func duration(seconds int64) string { return (time.Duration(seconds) * time.Second).String() }
