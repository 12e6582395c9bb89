package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
)

const clientHelp = `CLIENT is a consumer's username or id, or the columns BY and CLIENT of a list, as in ip=203.0.113.7.
A flag such as --ip names a client too, and a flag for each part names a compound identity. The
command reads consumers and limits from --admin, or else from --file. With neither, it knows only
what Redis holds. The exit code is 2 if it could not do, or could not find out, all that was asked.

` + deploymentHelp

// queryFlags are the flags of the commands that read or change counters.
type queryFlags struct {
	deployment
	client    quota.Client // in the order given, which is that of a compound identity's parts
	namespace string
	rules     []string
	window    time.Duration
}

// add declares the flags.
func (q *queryFlags) add(cmd *cobra.Command) {
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	flags := cmd.Flags()
	flags.SortFlags = false
	part := func(by quota.By) func(string) error {
		return func(text string) error {
			q.client = append(q.client, quota.Part{By: by, Text: text})
			return nil
		}
	}
	for _, flag := range []struct {
		by    quota.By
		usage string
	}{
		{quota.ByConsumer, "a consumer's `username` or id, in place of the argument"},
		{quota.ByCustomID, "a consumer's `custom_id`"},
		{quota.ByCredential, "a credential's `id`"},
		{quota.ByIP, "a client's `address`"},
		{quota.ByHeader, "a header, as `'Name: value'`; with only a name, the value is read from standard input"},
		{quota.ByClaim, "a JWT claim, as `name=value`; repeat it for each of jwt_claims, in order"},
		{quota.ByQuery, "a query parameter, as `name=value`"},
		{quota.ByCookie, "a cookie, as `name=value`"},
		{quota.ByCapture, "a capture of the route's path, as `name=value`"},
		{quota.ByBody, "a field of the request's body, as `name=value`"},
		{quota.ByGroup, "a consumer group's `name`, for the counters that its members share"},
		{quota.ByTag, "a `tag` such as org:acme, for the counters that its consumers share"},
		{quota.ByRoute, "a route's `name` or id"},
		{quota.ByService, "a service's `name` or id"},
		{quota.ByPath, "the `path` of a limit by path"},
		{quota.ByIdentity, "two fields of an audit record, as `identifier=identity`"},
	} {
		flags.Func(string(flag.by), flag.usage, part(flag.by))
	}
	flags.BoolFunc(string(quota.ByGlobal), "the counters that all clients share", func(value string) error {
		if value != "true" {
			return errors.New("it takes no value")
		}
		return part(quota.ByGlobal)(value)
	})
	flags.StringVar(&q.namespace, "namespace", "", "only the limits in this `namespace`")
	flags.StringArrayVar(&q.rules, "rule", nil,
		"only the rule of this `name`, or with '' the main limit; may be repeated")
	q.addFlags(cmd)
}

// addWindow declares --window.
func (q *queryFlags) addWindow(cmd *cobra.Command, usage string) {
	usage += ": its `size` in seconds, or second, minute, hour, day, week, month or year"
	cmd.Flags().Func("window", usage, func(text string) (err error) {
		q.window, err = quota.ParseWindow(text)
		return err
	})
}

// A quotaCommand is the work of a command that reads or changes counters.
type quotaCommand func(context.Context, *quota.Deployment, quota.Query) error

// runOnClient is run for a command that must have a client.
func (q *queryFlags) runOnClient(cmd *cobra.Command, args []string, command quotaCommand) error {
	if len(args) == 0 && len(q.client) == 0 {
		return quota.ErrNoClient
	}
	return q.run(cmd, args, command)
}

// run reads the flags and calls command. args may hold a client.
func (q *queryFlags) run(cmd *cobra.Command, args []string, command quotaCommand) error {
	if cmd.Flags().Changed("namespace") && q.namespace == "" { // an unset shell variable must not widen a reset
		return errors.New("--namespace is empty")
	}
	deployment, err := q.open(cmd)
	if err != nil {
		return err
	}
	defer deployment.Close()

	if len(args) > 0 {
		q.client = slices.Insert(q.client, 0, quota.Part{By: quota.ByArgument, Text: args[0]})
	}
	stdin := bufio.NewScanner(cmd.InOrStdin())
	for i, part := range q.client {
		if part.By == quota.ByHeader && !strings.Contains(part.Text, ":") && stdin.Scan() {
			q.client[i].Text += ":" + stdin.Text()
		}
	}
	return command(cmd.Context(), deployment, quota.Query{
		Client:    q.client,
		Namespace: q.namespace,
		Rules:     q.rules,
		Window:    q.window,
		Actor:     actor(),
		Progress:  scanProgress(cmd),
	})
}

// actor says who runs the command, as USER@HOST.
func actor() string {
	host, _ := os.Hostname() // an event can do without
	return cmp.Or(os.Getenv("SUDO_USER"), os.Getenv("USER"), "uid "+strconv.Itoa(os.Getuid())) + "@" + host
}

// scanQuiet is how long a scan runs before each line about its progress.
const scanQuiet = 2 * time.Second

// scanProgress returns a function that tells standard error how far a long scan has come.
func scanProgress(cmd *cobra.Command) func(seen, total int64) {
	last := time.Now()
	return func(seen, total int64) {
		if time.Since(last) >= scanQuiet {
			last = time.Now()
			page{out: cmd.ErrOrStderr()}.line("read %d of about %d keys", seen, total)
		}
	}
}
