package cli

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"rate-limiting-go/plugin/activity"
)

func newNodes() *cobra.Command {
	var flags deployment
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "List the Kong nodes that report to Redis, and how each is",
		Long: `List each node whose plugin server has reported to Redis in the last 15 minutes. The exit code is 1 if
there is none, or if one is not up.

` + deploymentHelp,
		Example: `  ratelimitctl nodes --redis redis://127.0.0.1:6379`,
		Args:    withUsage(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			deployment, err := flags.open(cmd)
			if err != nil {
				return err
			}
			defer deployment.Close()
			overview, err := deployment.Overview(cmd.Context())
			if err != nil {
				return err
			}
			return showNodes(cmd, overview.Nodes())
		},
	}
	flags.addFlags(cmd)
	return cmd
}

func showNodes(cmd *cobra.Command, nodes []activity.NodeStatus) error {
	result := struct {
		Nodes []activity.NodeStatus `json:"nodes"`
	}{Nodes: nodes}
	err := show(cmd, result, func(p page) { printNodes(p, nodes) })
	if err != nil {
		return err
	}
	if len(nodes) == 0 || slices.ContainsFunc(nodes, func(n activity.NodeStatus) bool {
		return n.State != activity.Up
	}) {
		return errFindings
	}
	return nil
}

func printNodes(p page, nodes []activity.NodeStatus) {
	if len(nodes) == 0 {
		p.line("No node has reported to this Redis in the last 15 minutes. Nodes report from release 0.3.0 on.")
		return
	}
	rows := [][]string{
		{"STATE", "HOST", "RELEASE", "FRONT END", "REQUESTS/MIN", "UNCOUNTED", "UNCHECKED", "LAST SEEN", "SOCKET"},
	}
	var notes []string
	for _, n := range nodes {
		rows = append(rows, []string{
			string(n.State), n.Host, n.Release, cmp.Or(n.FrontEnd, "-"), fmt.Sprint(n.Requests),
			fmt.Sprint(n.UncountedHits), fmt.Sprint(n.UncheckedRequests), fmt.Sprint(n.SilentFor, "s ago"), n.Socket,
		})
		if n.EventsProblem != "" {
			notes = append(notes, n.Host+" cannot post its thresholds and bans: "+n.EventsProblem)
		}
	}
	p.table(rows)
	p.notes(notes)
}
